"""Copies the page's libraries out of their npm packages: `python scripts/page_libraries.py`.

Their versions are pinned in tests/support/web_clients/package.json, and `make web-clients` installs them.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
MODULES = ROOT / "tests/support/web_clients/node_modules"
VENDOR = ROOT / "src/agentfn/web/page/vendor"

_COPIES = {
    "markdown-it.js": "markdown-it/dist/browser/markdown-it.esm.min.mjs",
    "highlight.js": "@highlightjs/cdn-assets/es/highlight.min.js",
    "anser.js": "anser/lib/index.js",
    "temml.js": "temml/dist/temml.min.js",
    "temml.css": "temml/dist/Temml-Local.css",
}
# markdown-it bundles the five that follow it.
_LICENSED = (
    "markdown-it",
    "entities",
    "linkify-it",
    "mdurl",
    "punycode.js",
    "uc.micro",
    "@highlightjs/cdn-assets",
    "anser",
    "temml",
)


def files() -> dict[str, bytes]:
    licences = (f"{name}\n\n{next((MODULES / name).glob('LICENSE*')).read_text()}" for name in _LICENSED)
    copies = {name: (MODULES / source).read_bytes() for name, source in _COPIES.items()}
    # anser comes only as a CommonJS module.
    copies["anser.js"] = b"const module = {};\n%b\nexport default module.exports;\n" % copies["anser.js"]
    # Temml's module is three times the size of its minified script.
    copies["temml.js"] += b"\nexport default temml;\n"
    # The page's policy allows no font. Temml's own has only primes and script capitals.
    copies["temml.css"] = re.sub(rb"(?s)\A.*?@font-face \{.*?\}\s*", b"", copies["temml.css"])
    return copies | {"licences.txt": f"\n{'-' * 80}\n".join(licences).encode()}


if __name__ == "__main__":
    for name, data in files().items():
        (VENDOR / name).write_bytes(data)
