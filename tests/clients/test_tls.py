"""A TLS parameter means what it means in libpq: Onefold connects just where `psql` does."""

import datetime
import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cluster import OWNER, Cluster, own_cluster
from onefold import Onefold

Pair = tuple[x509.Certificate, ec.EllipticCurvePrivateKey]


def certify(path: Path, name: str, issuer: Pair | None = None, *, days_left: int = 1) -> Pair:
    """Writes `path.crt` and `path.key`. Without an issuer it is an authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    certificate = (
        x509.CertificateBuilder(issuer[0].subject if issuer else subject, subject, key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=9))
        .not_valid_after(now + datetime.timedelta(days=days_left))
        .add_extension(x509.BasicConstraints(ca=not issuer, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(issuer[1] if issuer else key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    path.with_suffix(".crt").write_bytes(certificate.public_bytes(pem))
    path.with_suffix(".key").write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))
    path.with_suffix(".key").chmod(0o600)
    return certificate, key


def restart_with(cluster: Cluster, certificate: Path) -> None:
    for ending in ("crt", "key"):
        shutil.chown(
            shutil.copy(certificate.with_suffix(f".{ending}"), cluster.folder / f"data/server.{ending}"), OWNER.pw_uid
        )
    cluster.stop(crash=False)
    cluster.start()


@pytest.fixture(scope="module")
def files(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("certificates")
    authority = certify(folder / "ca", "authority")
    certify(folder / "other", "another")
    certify(folder / "server", "localhost", authority)
    certify(folder / "client", "certified", authority)
    certify(folder / "alone", "localhost")
    certify(folder / "expired", "localhost", days_left=-1)
    return folder


@pytest.fixture(scope="module")
def cluster(files: Path) -> Iterator[Cluster]:
    """It takes only TLS, and the user `certified` only with a certificate."""
    with own_cluster() as running:
        running.execute("CREATE ROLE certified LOGIN SUPERUSER")
        data = running.folder / "data"
        shutil.copy(files / "ca.crt", data)
        (data / "postgresql.auto.conf").write_text("ssl = on\nssl_ca_file = 'ca.crt'\n")
        (data / "pg_hba.conf").write_text("hostssl all certified all cert\nhostssl all postgres all trust\n")
        restart_with(running, files / "server")
        yield running


def connects(cluster: Cluster, files: Path, who: str, query: str, **variables: str) -> list[bool]:
    url = f"postgres://{who}:{cluster.port}/postgres?{query}"
    onefold, variables = Onefold(files, url), {"HOME": str(files), "PATH": os.environ["PATH"]} | variables
    commands = [["psql", "--no-psqlrc", "--command", "SELECT 1", url], [onefold.binary, "migrate"]]
    return [
        subprocess.run(each, cwd=files, env=onefold.settings | variables, timeout=120).returncode == 0
        for each in commands
    ]


@pytest.mark.parametrize(
    ("who", "query", "expected"),
    [
        ("postgres@localhost", "", True),
        ("postgres@localhost", "sslmode=disable", False),
        ("postgres@127.0.0.1", "sslmode=require", True),
        ("postgres@127.0.0.1", "sslmode=require&sslrootcert=ca.crt", True),
        ("postgres@localhost", "sslmode=require&sslrootcert=other.crt", False),
        ("postgres@127.0.0.1", "sslmode=verify-ca&sslrootcert=ca.crt", True),
        ("postgres@localhost", "sslmode=verify-ca&sslrootcert=other.crt", False),
        ("postgres@localhost", "sslmode=verify-full&sslrootcert=ca.crt", True),
        ("postgres@localhost", "sslmode=verify-full&sslrootcert=ca.crt&hostaddr=127.0.0.1", True),
        ("postgres@127.0.0.1", "sslmode=verify-full&sslrootcert=ca.crt", False),
        ("postgres@localhost", "sslmode=verify-full", False),
        ("postgres@localhost", "sslmode=require&channel_binding=require", False),
        ("certified@localhost", "sslmode=require", False),
        ("certified@localhost", "sslmode=require&sslcert=client.crt&sslkey=client.key", True),
        ("certified@localhost", "sslmode=verify-full&sslrootcert=ca.crt&sslcert=client.crt&sslkey=client.key", True),
    ],
)
def test_a_url(cluster: Cluster, files: Path, who: str, query: str, expected: bool) -> None:
    assert connects(cluster, files, who, query) == [expected] * 2


def test_the_system_the_variables_and_the_home_folder(cluster: Cluster, files: Path, tmp_path: Path) -> None:
    def tried(host: str, query: str, **variables: str) -> list[bool]:
        return connects(cluster, files, f"postgres@{host}", query, **variables)

    # `psql` knows `system` only from version 16 on.
    system = [("localhost", "ca.crt"), ("127.0.0.1", "ca.crt"), ("localhost", "other.crt")]
    assert [tried(host, "sslrootcert=system", SSL_CERT_FILE=ca)[1] for host, ca in system] == [True, False, False]
    assert tried("localhost", "sslmode=verify-ca&sslrootcert=other.crt", SSL_CERT_FILE="ca.crt") == [False] * 2
    assert tried("localhost", "", PGSSLMODE="require", PGSSLROOTCERT="other.crt") == [False] * 2
    (tmp_path / ".postgresql").mkdir()
    shutil.copy(files / "other.crt", tmp_path / ".postgresql/root.crt")
    assert tried("localhost", "sslmode=require", HOME=str(tmp_path)) == [False] * 2


@pytest.mark.parametrize(("name", "expected"), [("alone", True), ("expired", False)])
def test_a_self_signed_certificate(cluster: Cluster, files: Path, name: str, expected: bool) -> None:
    restart_with(cluster, files / name)
    try:
        assert (
            connects(cluster, files, "postgres@localhost", f"sslmode=verify-full&sslrootcert={name}.crt")
            == [expected] * 2
        )
        assert connects(cluster, files, "postgres@localhost", "sslmode=verify-full&sslrootcert=ca.crt") == [False] * 2
    finally:
        restart_with(cluster, files / "server")
