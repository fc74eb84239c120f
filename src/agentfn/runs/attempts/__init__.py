"""The work on a run, in whichever process has it."""
