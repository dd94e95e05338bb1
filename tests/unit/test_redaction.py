"""Secrets are masked in every shape that they commonly have, and ordinary calls are left alone."""

import json
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.core import redaction
from sayso.mcp import credentials, server_identity
from sayso.notify import masking
from sayso.notify.masking import MASK

# Each secret has Zq in each of its parts. Where there is a KEPT, it must still show.
COMMANDS = r"""
curl -H 'Authorization: token Zq1' KEPT
curl -H "authorization: bearer Zq1" KEPT
curl -H 'AUTHORIZATION:Digest username="a", response="Zq1"' KEPT
curl -H "Authorization: Digest username=\"a\", response=\"Zq1\"" KEPT
curl -H 'Proxy-Authorization: AWS4-HMAC-SHA256 Credential=Zq1/x, Signature=Zq2' KEPT
curl -H 'Cookie: sid=Zq1; other=Zq2' KEPT
curl --header='X-Api-Key: Zq1' KEPT
curl -H PRIVATE-TOKEN:Zq1 KEPT
curl -b 'sid=Zq1; b=Zq2' KEPT
curl --cookie sid=Zq1 KEPT
curl -u me:Zq1 KEPT
curl -sSu 'me:Zq1 Zq2' KEPT
curl -ume:Zq1 KEPT
curl -u me:'Zq1 Zq2' KEPT
curl 'https://h/?a=1&b=2' --user=me:Zq1@Zq2 KEPT
curl -u Zq1: KEPT
curl -d 'user=a&password=Zq1' KEPT
curl -d 'password=Zq1&user=KEPT'
curl -d '{"password":"Zq1 \"Zq2"}' KEPT
curl -d "{\"api_key\": \"Zq1 Zq2\"}" KEPT
curl 'https://h/a?key=Zq1&page=KEPT'
curl 'https://h/a?sv=1&sig=Zq1%2BZq2&X-Amz-Signature=Zq3&page=KEPT'
curl https://hooks.slack.com/services/T0/B0/Zq1 KEPT
http -a me:Zq1 KEPT
PGPASSWORD=a=Zq1 psql KEPT
PGPASSWORD='Zq1 Zq2' psql KEPT
PGPASSWORD='Zq1'\''Zq2' psql KEPT
PGPASSWORD=Zq1\ Zq2 psql KEPT
PGPASSWORD=Zq1:Zq2,Zq3 psql KEPT
STRIPE_KEY=Zq1 KEPT
env KEY=Zq1 DBPASS=Zq2 MYSQL_PWD=Zq3 OPENAIKEY=Zq4 SECRET_KEY_BASE=Zq5 KEPT
export GH_TOKEN="Zq1 Zq2" && KEPT
docker run -e "DB_PASSWORD=Zq1 Zq2" KEPT
docker run --env=DB_PASSWORD=Zq1 KEPT
sh -c 'PGPASSWORD=Zq1 psql KEPT'
ssh host "mysql -uroot -pZq1 KEPT"
psql postgres://app:p@Zq1@KEPT/db
psql postgres://app:Zq1:Zq2/Zq3#Zq4@KEPT:5432/db
psql postgres://me@corp.com:Zq1@KEPT/db
redis-cli -u redis://:Zq1@KEPT
git clone https://Zq1aaaaaaaaaaaaaaaaaa@KEPT.com/a/b
pip install git+https://me:Zq1@KEPT.com/a/b@main
x --password Zq1 KEPT
x --password 'Zq1 Zq2' KEPT
x --password -Zq1 KEPT
x --client-secret=Zq1 --token Zq2 -storepass Zq3 --key Zq4abcd KEPT
java -Dspring.datasource.password=Zq1 KEPT
mysql -h db -e "select 1; select 2" -pZq1 KEPT
/usr/bin/mysqldump -p'Zq1 Zq2' KEPT
sshpass -p Zq1 ssh -p KEPT
docker login -u me -p Zq1 KEPT
redis-cli -a Zq1 KEPT
sqlcmd -U sa -P Zq1 KEPT
openssl rsa -passin pass:Zq1 KEPT
aws configure set aws_secret_access_key Zq1 KEPT
npm config set //registry.npmjs.org/:_authToken Zq1 KEPT
gh secret set KEPT --body Zq1
kubectl create secret generic KEPT --from-literal=password=Zq1
htpasswd -bc KEPT me Zq1
curl https://h/api/login -u me:Zq1 KEPT
curl https://h/artifacts/1/zip -u me:Zq1 KEPT
curl https://h/ssh -o mysql -u me:Zq1 KEPT
curl https://h/?a=1&b=2;c=3 2>&1 -u me:Zq1 KEPT
curl $(cat urls | head -1) -u me:Zq1 KEPT
curl -d "{\"a\": \"b; c\"}" -u me:Zq1 KEPT
mysql -h mongo -u login -pZq1 KEPT
sudo -u mysql env A=1 curl -u me:Zq1 KEPT
docker exec -it mysql mysql -uroot -pZq1 KEPT
docker run --rm --name mongo mongo mongosh -p Zq1 KEPT
kubectl exec db -- mysql -pZq1 KEPT
ssh -v host mysql -pZq1 KEPT
sshpass -p Zq1 ssh KEPT mysql -pZq2
any-wrapper -q curl -u me:Zq1 KEPT
kubectl create secret generic KEPT --from-literal=db=Zq1 --from-literal 'a=Zq2 Zq3' --from-literal=b='Zq4 Zq5'
GITHUB_TOKENS=Zq1,Zq2 STRIPE_SK=Zq3 SECRET_URL=https://h/Zq4 ADMIN_PASSWORD_PROD_ENV=Zq5 KEPT
x --tokens Zq1 --secret-url https://h/Zq2 KEPT
""".strip().splitlines()
TEXTS = [
    *COMMANDS,
    "echo Zq1 | docker login --password-stdin KEPT",
    "x --password \\\n  Zq1 KEPT",
    "GET / HTTP/1.1\r\nauthorization: Negotiate Zq1\r\nSet-Cookie: a=Zq2; b=Zq3\r\nHost: KEPT",
    "A=1\nDB_PASSWORD=Zq1 Zq2;Zq3\nB=KEPT\n",
    "[db]\npassword = Zq1 Zq2\nhost = KEPT",
    "db:\n  password: Zq1 Zq2\n  host: KEPT",
    "db:\n  private_key: |\n    Zq1\n\n    Zq2\n  host: KEPT",
    "env:\n  - name: DB_PASSWORD\n    value: Zq1 Zq2\n  - name: KEPT",
    "{user: KEPT, password: Zq1 Zq2}",
    '{"credentials": {"a": "Zq1}", "b": ["Zq2"]}, "host": "KEPT"}',
    '[{"value": "Zq1", "name": "API_KEY"}, "KEPT"]',
    json.dumps(json.dumps(json.dumps({"token": "Zq1 Zq2", "host": "KEPT"}))),
    "<password>Zq1 Zq2</password><host>KEPT</host>",
    '<add key="ApiKey" value="Zq1 Zq2"/>KEPT',
    "os.environ['API_KEY'] = 'Zq1'; connect(password='Zq2', host='KEPT')",
    'setHeader("Authorization", "Basic Zq1"); KEPT',
    "$env:API_TOKEN = 'Zq1'; KEPT",
    "Server=db;User Id=sa;Password=Zq1 Zq2;Database=KEPT",
    "Driver=x;PWD={Zq1;Zq2};Database=KEPT",
    "root:Zq1@tcp(KEPT:3306)/db",
    "machine KEPT login me password Zq1",
    "CREATE ROLE a LOGIN PASSWORD 'Zq1''Zq2' VALID UNTIL 'KEPT'",
    "alter role KEPT encrypted password $$Zq1 Zq2$$",
    "CREATE LOGIN KEPT WITH PASSWORD = N'Zq1'",
    "CREATE USER 'a'@'%' IDENTIFIED WITH caching_sha2_password BY 'Zq1' REPLACE 'Zq2'; KEPT",
    "CREATE USER a IDENTIFIED BY Zq1 KEPT",
    "SET PASSWORD FOR 'KEPT'@'h' = 'Zq1'",
    "UPDATE users SET password = crypt('Zq1', gen_salt('bf')) WHERE KEPT",
    "INSERT INTO users (name, password) VALUES ('a,', 'Zq1'), (lower('KEPT'), 'Zq2')",
    "-----BEGIN OPENSSH PRIVATE KEY-----\nZq1\nZq2\n-----END OPENSSH PRIVATE KEY----- KEPT",
    "PASSWORD=Zq1&b=Zq2,c=Zq3 KEY_STRIPE=Zq4 STRIPE_KEY_LIVE=Zq5 PASSWORD_USER=Zq6 KEPT",
    "KEPT, the API Key: Zq1 and my password is Zq2",
    'requests.get(KEPT, auth=("me", "Zq1"))',
    "vault login Zq1 && redis-cli -h KEPT AUTH Zq2",
    "https://KEPT/?u=postgres%3A%2F%2Fa%3AZq1%40h",
    "use Bearer Zq1abcdef for KEPT",
    *(
        f"use {prefix}Zq1{'a' * 30} for KEPT"
        for prefix in ("ghp_", "xoxb-", "sk-", "sk_live_", "glpat-", "AIza")
    ),
    "eyJhbGciOiJIUzI1NiJ9.Zq1.Zq2 KEPT",
]
ORDINARY = [
    *("git log -p", "mkdir -p x", "ssh -p 22 host", "docker run -p 80:80 -u 1000:1000 auth:latest"),
    *("mysql -p shop", "mysql shop < a.sql && cp -pr a b", "docker login --password-stdin ghcr.io"),
    *("git commit --author=Ann -m 'auth: fix the login'", "git push -u origin a:b", "sort --key 2 a"),
    *("keyboard=us monkey=1 bypass=x max_tokens=5 author: Ann", "psql --no-password shop"),
    *("CREATE TABLE t (id int PRIMARY KEY, password text)", "SELECT token FROM t WHERE key = 'a'"),
    *("UPDATE t SET primary_key = 3", "INSERT INTO t (a, b) VALUES ('x', 'y')"),
    *("curl https://host:8080/@ann?mail=a@b.org", "git clone ssh://git@host:22/a.git", "npm i @scope/a@1"),
    *('curl -H "Authorization: Bearer $TOKEN" -u "me:$PASS" x', "TOKEN=$(rm -rf x) make", "x --token ${T}"),
    *(
        "x --token-file /run/token",
        "docker run -v /run/secrets:/run/secrets a",
        "src/auth/token.py:12: error",
    ),
    *("token = read_token(path)", "def login(password: str):\n    pass", "if token:\n    run()"),
    *("git checkout 3f786850e387550fdab836ed7e6dc881de23001b", "pip install sk-learn-extras-for-everyone"),
    *("npm test -- --passWithNoTests src", "grep -r token 'src/'", "SSH_AUTH_SOCK=/tmp/s SORT_KEY_ORDER=a x"),
    *("docker run --name mongo -p 27017:27017 mongo", "docker run -d --name mysql -p3306:3306 mysql"),
    *("pytest -k login -p no:x", "pytest tests/login -p no:x", "mkdir login mongo -p src"),
    *("docker exec -it mongo mkdir -p /data", "ssh mongo mkdir -p x", "docker run --network mongo -p 80 a"),
    *("git config credential.helper store", "curl --cookie-jar f x", "curl -c a --cookie-jar /tmp/Jar1 x"),
    *("Pat: please send the report.", "Pat: thanks!", "kubectl create configmap a --from-literal=b=c"),
    *("TOKEN_TTL=3600 SECRET_NAME=prod/db x", "chat(max_tokens=limit, tokens=5)", "git push a fix/auth:main"),
    "Reset your password today, and keep the token safe.",
]


def shown(arguments, globs=()):
    return json.dumps(masking.masked([arguments], {}, globs), ensure_ascii=False)


def check(original, masked):
    assert "Zq" not in masked
    assert ("KEPT" in masked) == ("KEPT" in original)


@pytest.mark.parametrize("text", TEXTS)
def test_a_secret_in_a_text_is_masked_and_the_rest_is_kept(text):
    check(text, shown({"text": text}))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_secret_among_the_words_of_a_command_is_masked(command):
    program, *words = shlex.split(command)
    assert "Zq" not in shown({"argv": [program, *words]})
    assert "=" in program or "Zq" not in shown({"command": program, "args": words})
    assert "Zq" not in repr(server_identity.identify([program, *words], "/", None))
    assert "Zq" not in repr(server_identity.identify(["sh", "-c", command], "/", None))


@pytest.mark.parametrize(
    "arguments",
    [
        {"stripeKey": "Zq1", "issueKey": "KEPT"},
        {"env": {"KEY": "Zq1", "MODE": "KEPT"}},
        {"env": "PASSWORD=Zq1 Zq2", "mode": "KEPT"},
        {"env": ["PASSWORD=Zq1 Zq2", "MODE=KEPT"]},
        {"headers": ["Host", "KEPT", "Authorization", "token Zq1"]},
        {"headers": [{"header": "Cookie", "values": ["a=Zq1"]}, "KEPT"]},
        {"element": "Password field", "text": "Zq1", "ref": "KEPT"},
        {"args": ["--retries", 3, "--password", "Zq1", "KEPT"]},
        {"a": "Authorization: token Zq1abc", "b": "KEPT Zq1abc"},
        {"a": "postgres://u:Zq1%40b@h", "b": "KEPT Zq1@b"},
        {"postgres://u:Zq1@h": "KEPT"},
        {"body": '{"iban": "Zq1", "to": "KEPT"}'},
    ],
)
def test_a_secret_in_a_structure_is_masked(arguments):
    check("KEPT", shown(arguments, ("iban",)))


@pytest.mark.parametrize("text", ORDINARY)
def test_an_ordinary_text_is_left_alone(text):
    parts = [{"text": text, "words": shlex.split(text)}]
    assert masking.masked(parts, {}, ()) == parts


def test_ordinary_fields_are_left_alone():
    names = "author keyboard key max_tokens SK primary_key projectKey idempotency_key secret_name passenger"
    parts = [{**dict.fromkeys(names.split(), "a"), "use_auth": True, "columns": ["password", "a", "b"]}]
    assert masking.masked(parts, {}, ()) == parts


@pytest.mark.parametrize("name", ["STRIPE_KEY", "GITHUB_PAT", "DB_PW", "dbPass", "X-Auth", "SENTRY_DSN"])
def test_a_name_is_secret_everywhere_or_nowhere(name):
    assert masking.masked([{name: "Zq1-abcdef"}], {}, ()) == [{name: MASK}]
    assert redaction.masked_command(["x", f"{name}=Zq1"]) == ["x", f"{name}=***"]
    assert credentials.among([(name, "Zq1-abcdef")]) == ("Zq1-abcdef",)


WORDS = "password secret token tokens credential cookie api_key pass pwd pin auth dsn"
ENDINGS = "url env var id name file type count at json rate with"
NAMES = [
    spell(f"{before}{word}{after}")
    for word in WORDS.split()
    for before, after in [
        *((each, "") for each in ("", "db_", "use_", "no_", "first_", "page_", "public_")),
        *(("", f"_{each}") for each in ENDINGS.split()),
    ]
    for spell in (str, str.upper)
]


@pytest.mark.parametrize("shape", ["{}={}", "x --{}='{}'", "a:\n  {}: {}", '{{"{}": ["{}"]}}', "a/{}:{}"])
def test_no_other_word_in_a_secrets_name_lets_a_secret_through(shape):
    assert [name for name in NAMES if "Zq" in shown({name: "Zq1"}) + shown({name: ["Zq1"]})] == []
    assert [name for name in NAMES if "Zq" in shown({"text": shape.format(name, "Zq1")})] == []


@pytest.mark.parametrize(
    "text",
    [
        *("PGPASSWORD='$ZQ5ECRET' psql", "PGPASSWORD='$ZQSECRET' psql", "curl -u 'me:$ZQSECRET' x"),
        *("password: $ZQ5ECRET", "postgres://a:$ZQ5ECRET@h", "TOKEN='$(aZQ'", 'PASSWORD="true ZQ"'),
        *("PASSWORD=none@ZQ", "PASSword=ZQ", "TOKEN=$(a1ZQ", "password: ZQ(1", "a/token:/ZQ+a"),
    ],
)
def test_what_only_resembles_a_placeholder_is_masked(text):
    assert "ZQ" not in shown({"text": text})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"sql": "UPDATE t SET pin=1 WHERE id=1"}, {"sql": f"UPDATE t SET pin={MASK} WHERE id=1"}),
        ({"command": "TOKEN=rm; rm -rf /"}, {"command": f"TOKEN={MASK}; rm -rf /"}),
        ({"pin": 1, "id": 1}, {"pin": MASK, "id": 1}),
        ({"body": '{"pin":1,"id":1}'}, {"body": f'{{"pin":"{MASK}","id":1}}'}),
        ({"pin": 1234, "note": "use 1234"}, {"pin": MASK, "note": f"use {MASK}"}),
        ({"marked": "ab", "note": "ab about"}, {"marked": MASK, "note": f"{MASK} about"}),
    ],
)
def test_a_very_short_value_is_masked_elsewhere_only_if_its_field_is_marked(arguments, expected):
    assert masking.masked([arguments], {}, ("marked",)) == [expected]


def test_a_password_with_a_slash_is_not_taken_for_a_host():
    assert redaction.masked_url("https://me:Zq1/Zq2@acme.com/mcp") == "https://***@acme.com/mcp"


PIECES = [
    *("password", "token", "Authorization", "name", "value", "curl ", "mysql ", "-p", "-u ", "--key ", "://"),
    *("(password) values ", "set ", "identified by ", "Bearer ", "$$", "a", "1", *"=:@\"'\\ \n,;&|{}[]()<>"),
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=4))
def test_any_text_gives_spans_that_lie_in_it(words):
    for word, spans in zip(words, redaction.in_words(words), strict=True):
        assert all(0 <= start < end <= len(word) for start, end in spans)
    assert len(masking.masked([{"words": words}], {}, ())[0]["words"]) == len(words)
