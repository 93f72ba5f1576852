"""What `check` and `plan` make of the x509 states."""

import json

BODY = "MC4CAQAwBQYDK2VwBCIEIHRoaXMgaXMgbm90IGEgcmVhbCBrZXkgYXQgYWxs"
KEY = f"-----BEGIN PRIVATE KEY-----\n{BODY}\n-----END PRIVATE KEY-----\n"


def states(passphrase, key):
    return f"""
        /k: {{x509.private_key_managed: [passphrase: {passphrase}]}}
        /p: {{x509.pem_managed: [text: {json.dumps(key)}]}}
        /c: {{x509.certificate_managed: [signing_private_key: {json.dumps(key)}, CN: shop]}}
    """


def test_check_finds_a_misspelt_extension(infra):
    report = infra.check("/c: {x509.certificate_managed: [subjectAltname: 'DNS:a']}")
    assert not report["ok"]
    assert "did you mean 'subjectAltName'" in json.dumps(report)


def test_a_plan_shows_no_key_or_passphrase(infra):
    before = states("tangerine-7-harbour", KEY)
    after = states("mandarin-8-quayside", KEY.replace("MC4C", "MC4D"))
    report = infra.plan({"states/main.sls": before}, {"states/main.sls": after})
    assert report["ok"]
    assert [state["id"] for state in report["groups"][0]["changed"]] == ["/k", "/p", "/c"]
    shown = json.dumps(report) + infra.planned().output
    assert [secret for secret in ("tangerine", "mandarin", BODY[4:]) if secret in shown] == []
