"""How the install chooses its directory, index and certificates."""

import sys
import sysconfig

import pytest

from voirdire.annotate.studio.install import get_environment_path
from voirdire.annotate.studio.pip_config import get_uv_environment, read_pip_config

MIRROR = "https://mirror.example/simple"


def test_each_interpreter_has_its_own_environment(monkeypatch, tmp_path):
    paths = [get_environment_path()]
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    paths.append(get_environment_path())
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: ".another-abi.so")
    paths.append(get_environment_path())
    assert len(set(paths)) == 3


def test_uv_gets_the_index_certificate_and_local_sources_of_pip(tmp_path):
    pip_config = {
        "index-url": MIRROR,
        "cert": "/roots.pem",
        "extra-index-url": f"https://unreachable.example/simple\n{tmp_path.as_uri()}",
        "find-links": f"{tmp_path / 'deleted'} {tmp_path}",
    }
    assert get_uv_environment(pip_config, {"PATH": "/bin"}) == {
        "PATH": "/bin",
        "SSL_CERT_FILE": "/roots.pem",
        "UV_TLS_CA_STORE": "system,bundled",
        "UV_DEFAULT_INDEX": MIRROR,
        "UV_INDEX": tmp_path.as_uri(),
        "UV_INDEX_STRATEGY": "unsafe-best-match",
        "UV_FIND_LINKS": tmp_path.as_uri(),
    }


def test_uv_variables_take_precedence_over_pip_config():
    environment = {"UV_INDEX_URL": "https://other.example/simple", "UV_TLS_CA_STORE": "bundled"}
    assert get_uv_environment({"index-url": MIRROR}, environment) == environment


@pytest.mark.slow
def test_pip_config_prefers_variables_to_the_install_section_to_the_global_one(monkeypatch, tmp_path):
    pytest.importorskip("pip")
    config_path = tmp_path / "pip.conf"
    config_path.write_text(f"[install]\nindex-url = {MIRROR}\ncert = b\n[global]\nindex-url = a\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config_path))
    monkeypatch.setenv("PIP_CERT", "c")
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    pip_config = read_pip_config()
    assert (pip_config["index-url"], pip_config["cert"]) == (MIRROR, "c")
