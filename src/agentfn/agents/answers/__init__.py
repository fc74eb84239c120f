"""Typed answers: a type's schema, its value in a reply, and the plugin that holds a turn to it."""
