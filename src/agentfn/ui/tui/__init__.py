"""The widgets of the full-screen terminal UI, which `ui/app.py` puts together."""
