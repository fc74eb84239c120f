"""The login through the browser for the servers of an MCP file, and where its tokens are kept."""

from pathlib import Path

import msgspec
from mcp.client.oauth import BrowserAuth, FileOAuthStore, RegisteredClient, ServerSettings, StoreKey

from agentfn.models.secrets import note_key
from agentfn.storage.databases.sqlite import OWN_DIRECTORY


class OAuthEntry(msgspec.Struct, rename="camel"):
    """A server's `oauth`, which names a client that was registered beforehand."""

    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = None
    scopes: list[str] | str | None = None
    redirect_uri: str | None = None
    callback_port: int | None = None


class _Logins(FileOAuthStore):
    """Sandboxes and the file tools hide its directory, as they do any of that name."""

    def __init__(self) -> None:
        self._directory = Path.home() / OWN_DIRECTORY / "logins"
        super().__init__(self._directory, encryption_key=None)

    async def get(self, key: StoreKey) -> str | None:
        # Reading would create the file. A server without a login must work where the home is read-only.
        return await super().get(key) if self._directory.exists() else None


def browser_login(url: str, entry: OAuthEntry) -> BrowserAuth:
    client = None
    # Without an issuer, the client's secret would go wherever the server points.
    if entry.client_id and entry.issuer:
        note_key(entry.client_secret or "")
        client = RegisteredClient(
            issuer=entry.issuer, client_id=entry.client_id, client_secret=entry.client_secret
        )
    redirect_uri = entry.redirect_uri or (
        f"http://localhost:{entry.callback_port}/callback" if entry.callback_port else None
    )
    settings = ServerSettings(
        client=client,
        scopes=entry.scopes.split() if isinstance(entry.scopes, str) else entry.scopes,
        # A fixed address is safe only with a known issuer. Otherwise the SDK chooses one for each.
        redirect_uri=redirect_uri if client else None,
        allow_fixed_redirect_uri=client is not None,
    )
    return BrowserAuth("agentfn", store=_Logins(), server_settings={url: settings})
