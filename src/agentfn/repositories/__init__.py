"""What the file tools and the sandbox must know of git repositories: what git runs, and what it holds."""
