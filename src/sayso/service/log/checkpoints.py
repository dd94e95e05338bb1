"""The log's key, and its checkpoints. None is signed that does not extend the one before."""

import secrets

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from sayso.audit import merkle, notes
from sayso.audit.notes import Checkpoint, Key, Signer
from sayso.core import roles
from sayso.core.errors import Conflict, Unavailable, Unverified
from sayso.core.roles import Actor, Permission
from sayso.service.context import Service
from sayso.store import log, sequencer
from sayso.store.log import LogKey
from sayso.store.transaction import Snapshot, Transaction


def checkpoint(service: Service) -> str:
    """A signed note over the whole log as it stands."""
    service.catch_up_log()
    from_files = _keys_in_files(service)
    with service.read() as snapshot:
        size, note, _ = log.head(snapshot)
        if note and Checkpoint.claimed_by(note).size == size and not _has_new_key(snapshot, from_files):
            return note
    with service.change() as transaction:
        sequencer.drain(transaction)
        return _sign(transaction, _signer(transaction, from_files))


def key(service: Service) -> Key:
    with service.read() as snapshot:
        current = _current(snapshot)
        if current and not _has_new_key(snapshot, _keys_in_files(service)):
            return Key.parse(current.key)
    checkpoint(service)
    return key(service)


def keys(service: Service) -> list[str]:
    """Every key that the log has had, the newest first."""
    with service.read() as snapshot:
        return [row.key for row in log.keys(snapshot)]


def rotate(service: Service, actor: Actor) -> Key:
    service.require(actor, Permission.MANAGE)
    from_files = _keys_in_files(service)
    with service.change() as transaction:
        sequencer.drain(transaction)
        if from_files and not _has_new_key(transaction, from_files):
            raise Conflict(
                "The key is in a file. To rotate it, put a new file first under audit.key_file in config.yaml."
            )
        signer = _adopt(transaction, from_files, actor.name)
        _sign(transaction, signer)
        return signer.key


def _keys_in_files(service: Service) -> list[Ed25519PrivateKey]:
    if problem := service.settings_problem():
        raise Conflict(
            f"Nothing is signed while config.yaml, which may name the key, has a mistake. {problem}"
        )
    keys = []
    for name in service.settings().audit.key_file:
        try:
            private = load_pem_private_key((service.home.path / name).read_bytes(), None)
        except OSError as error:
            raise Unavailable(f"The log's key {name} cannot be read: {error.strerror}.") from None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            private = None
        if not isinstance(private, Ed25519PrivateKey):
            raise Conflict(f"{name} is no Ed25519 key. Make one with `openssl genpkey -algorithm ed25519`.")
        keys.append(private)
    return keys


def _current(snapshot: Snapshot) -> LogKey | None:
    return next(iter(log.keys(snapshot)), None)


def _has_new_key(snapshot: Snapshot, from_files: list[Ed25519PrivateKey]) -> bool:
    """A node whose settings lag behind must not bring a retired key back."""
    known = {Key.parse(row.key).public for row in log.keys(snapshot)}
    return bool(from_files) and from_files[0].public_key().public_bytes_raw() not in known


def _holder_of(current: LogKey, from_files: list[Ed25519PrivateKey]) -> Signer | None:
    wanted = Key.parse(current.key)
    stored = [Ed25519PrivateKey.from_private_bytes(current.secret)] if current.secret else []
    signers = (Signer(wanted.name, private) for private in (*stored, *from_files))
    return next((signer for signer in signers if signer.key == wanted), None)


def _signer(transaction: Transaction, from_files: list[Ed25519PrivateKey]) -> Signer:
    current = _current(transaction)
    signer = current and _holder_of(current, from_files)
    if current is None or (signer and _has_new_key(transaction, from_files)):
        return _adopt(transaction, from_files, roles.SAYSO)
    if signer:
        return signer
    raise Conflict(
        f"This node lacks the log's key, {current.key}. Name its file under audit.key_file in config.yaml; "
        "or, if it is lost, run `sayso audit key --rotate`."
    )


def _adopt(transaction: Transaction, from_files: list[Ed25519PrivateKey], actor: str) -> Signer:
    current, private = _current(transaction), from_files[0] if from_files else Ed25519PrivateKey.generate()
    signer = Signer(Key.parse(current.key).name if current else f"sayso/{secrets.token_hex(8)}", private)
    old = current and _holder_of(current, from_files)
    secret = None if from_files else private.private_bytes_raw()
    log.add_key(transaction, LogKey(str(signer.key), secret, sequencer.next_index(transaction)))
    endorsement = old.sign(notes.succession(signer.key)) if old else None
    transaction.log("key.changed", actor, key=str(signer.key), endorsement=endorsement)
    return signer


def _sign(transaction: Transaction, signer: Signer) -> str:
    size, subtree = sequencer.next_index(transaction), log.subtrees(transaction)
    root = merkle.Frontier(size, merkle.peaks_of(0, size, subtree)).root()
    keys = [Key.parse(row.key) for row in log.keys(transaction)]
    if before := log.head(transaction).checkpoint:
        earlier = Checkpoint.claimed_by(before)
        is_ours = any(each.has_signed(before) for each in keys)
        is_sound = is_ours and merkle.extends(size, root, earlier.size, earlier.root, subtree)
    else:
        is_sound = keys == [signer.key] and any(event.name == "key.changed" for event in transaction.events)
    if not is_sound:
        raise Unverified("The store's log does not extend its last checkpoint, so it has been tampered with.")
    note = signer.sign(str(Checkpoint(signer.key.name, size, root)))
    log.set_checkpoint(transaction, note)
    return note
