from support.kits import coder, root  # noqa: F401
