"""Encrypts values and files with AES-256-GCM. docs/store.md gives the format.

Each value has a key of its own, derived from the project's and a random salt. So no nonce is used twice with one key.
`what` names the value in an error.
"""

import hmac
import io
import os
from collections.abc import Iterator
from typing import IO, Any

from agentsrv.project.keys import FINGERPRINT_BYTES, Key, Keys
from fexlang.errors import Code, FexError

MARK = b"\xc1\x01"
"""Neither MessagePack nor UTF-8 has the first byte. The second is the format's version."""
KEY_END = len(MARK) + FINGERPRINT_BYTES
"""So many first bytes tell which key a value needs."""

_SALT_BYTES = 16
_HEADER_BYTES = KEY_END + _SALT_BYTES
_TAG_BYTES = 16
_CHUNK_BYTES = 1 << 16
_STORED_CHUNK_BYTES = _CHUNK_BYTES + _TAG_BYTES


class _Cipher:
    """Encrypts and decrypts one value's chunks. The last is marked, so that a file that is cut short is noticed."""

    def __init__(self, key: Key, header: bytes | None = None) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # most commands encrypt nothing

        self.header = header or MARK + key.fingerprint + os.urandom(_SALT_BYTES)
        self._aead = AESGCM(hmac.digest(key.secret, self.header, "sha256"))

    def encrypt(self, data: bytes, number: int = 0, is_last: bool = True) -> bytes:
        return self._aead.encrypt(_nonce(number, is_last), data, None)

    def decrypt(self, what: str, data: bytes, number: int = 0, is_last: bool = True) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._aead.decrypt(_nonce(number, is_last), data, None)
        except InvalidTag:
            raise _damaged(what) from None


def is_encrypted(stored: bytes) -> bool:
    return stored.startswith(MARK)


def key_for(keys: Keys, stored: bytes, what: str) -> Key:
    if len(stored) < KEY_END:
        raise _damaged(what)
    return keys.find(stored[len(MARK) : KEY_END], what)


def encrypt(keys: Keys, data: bytes) -> bytes:
    cipher = _Cipher(keys.current())
    return cipher.header + cipher.encrypt(data)


def decrypt(keys: Keys, stored: bytes, what: str) -> bytes:
    """Decrypt a stored value. One that is not encrypted comes back as it is."""
    if not is_encrypted(stored):
        return stored
    return _Cipher(key_for(keys, stored, what), stored[:_HEADER_BYTES]).decrypt(what, stored[_HEADER_BYTES:])


def encrypt_file(keys: Keys, source: IO[bytes], target: IO[bytes]) -> None:
    cipher = _Cipher(keys.current())
    target.write(cipher.header)
    for number, chunk, is_last in _chunks(source):
        target.write(cipher.encrypt(chunk, number, is_last))


def open_decrypted(keys: Keys, path: str, what: str) -> IO[bytes]:
    """The content of an encrypted file, as a file that can seek. One that is not encrypted is simply opened."""
    with open(path, "rb") as file:
        header = file.read(_HEADER_BYTES)
    if not is_encrypted(header):
        return open(path, "rb")
    return io.BufferedReader(_DecryptedFile(path, _Cipher(key_for(keys, header, what), header), what), _CHUNK_BYTES)


def decrypted_size(path: str) -> int:
    """Work out the size of a file's content once decrypted. It needs no key."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if not is_encrypted(file.read(len(MARK))):
            return size
    return max(size - _HEADER_BYTES - _TAG_BYTES * _chunk_count(size), 0)


class _DecryptedFile(io.RawIOBase):
    def __init__(self, path: str, cipher: _Cipher, what: str) -> None:
        self._file = io.FileIO(path)
        self._cipher = cipher
        self._what = what
        self._position = 0
        self._size = decrypted_size(path)
        self._last = _chunk_count(os.fstat(self._file.fileno()).st_size) - 1
        try:
            self._chunk(self._last)  # it proves the size
        except FexError:
            self.close()
            raise

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        target = memoryview(buffer)
        number, start = divmod(self._position, _CHUNK_BYTES)
        data = self._chunk(number)[start : start + len(target)]
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()

    def _chunk(self, number: int) -> bytes:
        stored = os.pread(self._file.fileno(), _STORED_CHUNK_BYTES, _HEADER_BYTES + number * _STORED_CHUNK_BYTES)
        return self._cipher.decrypt(self._what, stored, number, number == self._last)


def _chunks(file: IO[bytes]) -> Iterator[tuple[int, bytes, bool]]:
    """Yield each chunk with its number and whether it is the last. An empty file has one empty chunk."""
    number, chunk = 0, file.read(_CHUNK_BYTES)
    while following := file.read(_CHUNK_BYTES):
        yield number, chunk, False
        number, chunk = number + 1, following
    yield number, chunk, True


def _chunk_count(file_size: int) -> int:
    return max(-(-(file_size - _HEADER_BYTES) // _STORED_CHUNK_BYTES), 1)


def _nonce(number: int, is_last: bool) -> bytes:
    return (number << 8 | is_last).to_bytes(12)


def _damaged(what: str) -> FexError:
    return FexError(Code.STORE_ERROR, f"{what} is damaged: it cannot be decrypted, although its key is the right one")
