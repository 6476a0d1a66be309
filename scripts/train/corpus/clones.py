"""Files of public GitHub repositories, read from a folder of clones."""

import os
import subprocess
from pathlib import Path

from agent.errors import InputError


class Clones:
    """A folder that holds each repository as OWNER+NAME or OWNER+NAME/repo, bare or not."""

    def __init__(self, root: Path, *, offline: bool = False) -> None:
        self._root, self._offline = root, offline
        self._found: dict[str, Path | None] = {}

    def read(self, repo: str, name: str) -> bytes | None:
        """Give a blob, named by its id or as REVISION:PATH; None if it or its repository is missing."""
        return self._git(repo, "cat-file", "blob", name)

    def need(self, repo: str, name: str) -> bytes:
        return self._need(repo, "cat-file", "blob", name)

    def names(self, repo: str, tree: str) -> list[str]:
        """The entries of a folder, named as REVISION:PATH."""
        return self._need(repo, "ls-tree", "--name-only", tree).decode().splitlines()

    def _need(self, repo: str, *arguments: str) -> bytes:
        output = self._git(repo, *arguments)
        if output is None:
            raise InputError(f"{self._root} has no clone of {repo} that holds {arguments[-1]}")
        return output

    def _git(self, repo: str, *arguments: str) -> bytes | None:
        if repo not in self._found:
            self._found[repo] = self._find(repo)
        folder = self._found[repo]
        if folder is None:
            return None
        done = subprocess.run(["git", "--git-dir", folder, *arguments], capture_output=True)
        return None if done.returncode else done.stdout

    def _find(self, repo: str) -> Path | None:
        home = self._root / repo.replace("/", "+")
        if not home.exists() and not self._offline:
            # GitHub asks for a password when a repository is gone. Its clips are then counted as missing.
            unattended = {**os.environ, "GIT_TERMINAL_PROMPT": "0"}
            subprocess.run(["git", "clone", "--bare", f"https://github.com/{repo}", home], env=unattended)
        places = (home / "repo/.git", home / "repo", home / ".git", home)
        return next((place for place in places if (place / "objects").is_dir()), None)
