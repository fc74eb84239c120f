"""What a plain turn never meets. The loop enters each of these at one or two points."""
