"""Model providers, played by a scripted server on loopback."""
