"""`agentfn chat`: a conversation in the terminal."""
