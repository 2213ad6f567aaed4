"""Write a large HAR for benchmarks: python -m lab.make_har ENTRIES OUT [SEED].

The mix follows a browsing session: 55% JSON API calls with distinct bodies, 10% HTML pages,
15% scripts and 20% images, the last two drawn from small pools so that bodies repeat.
About 10 kB an entry. Every 50th entry issues a token that the next 49 send as a bearer
token. Prints one such token, with the entry that issued it, as JSON.
"""

import base64
import json
import random
import string
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 1, 5, 9, tzinfo=UTC)


def pairs(mapping: dict) -> list:
    return [{"name": name, "value": value} for name, value in mapping.items()]


def make_har(count: int, out: str | Path, seed: int = 1) -> dict:
    rng = random.Random(seed)
    words = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 10))) for _ in range(8000)]

    def text(n: int) -> str:
        return " ".join(rng.choices(words, k=n))

    def token() -> str:
        return base64.urlsafe_b64encode(rng.randbytes(30)).decode()

    def item() -> dict:
        return {
            "id": rng.randrange(10**9),
            "uid": rng.randbytes(16).hex(),
            "name": text(3),
            "about": text(18),
            "price": round(rng.random() * 500, 2),
            "tags": rng.choices(words, k=3),
        }

    def script() -> str:
        lines = rng.randint(100, 900)
        return "".join('function {}({}){{return {}("{}")}};'.format(*rng.choices(words, k=4)) for _ in range(lines))

    scripts = [script() for _ in range(max(20, count // 50))]
    images = [
        base64.b64encode(b"\x89PNG\r\n\x1a\n" + rng.randbytes(rng.randint(1000, 16000))).decode()
        for _ in range(max(20, count // 25))
    ]
    session, bearer, probe = token(), token(), {}
    with Path(out).open("w", encoding="utf-8") as file:
        file.write('{"log":{"version":"1.2","creator":{"name":"make_har","version":"1"},"entries":[')
        for index in range(count):
            sent = {"user-agent": "Mozilla/5.0 (X11; Linux x86_64)", "accept": "*/*", "cookie": f"sid={session}"}
            method, posted, draw = "GET", {}, rng.random()
            if index % 50 == 0:
                bearer, method, url = token(), "POST", "https://id.shop.test/oauth/token"
                posted = {"postData": {"mimeType": "application/x-www-form-urlencoded", "text": "grant_type=refresh"}}
                content = {"mimeType": "application/json", "text": json.dumps({"data": {"access_token": bearer}})}
                if index <= count // 2:
                    probe = {"token": bearer, "set_by": index}
            elif draw < 0.55:
                sent["authorization"] = f"Bearer {bearer}"
                url = (
                    f"https://api.shop.test/v1/{rng.choice(words[:40])}/{rng.randrange(10**6)}?page={rng.randint(1, 9)}"
                )
                body = {"items": [item() for _ in range(rng.randint(1, 30))]}
                content = {"mimeType": "application/json", "text": json.dumps(body)}
            elif draw < 0.65:
                url = f"https://shop.test/{rng.choice(words)}"
                page = "".join(f'<p class="{rng.choice(words)}">{text(30)}</p>' for _ in range(rng.randint(20, 120)))
                content = {"mimeType": "text/html", "text": f"<!doctype html><body>{page}</body>"}
            elif draw < 0.80:
                pick = rng.randrange(len(scripts))
                url = f"https://cdn.shop.test/js/{pick}.js"
                content = {"mimeType": "application/javascript", "text": scripts[pick]}
            else:
                pick = rng.randrange(len(images))
                url = f"https://cdn.shop.test/img/{pick}.png"
                content = {"mimeType": "image/png", "encoding": "base64", "text": images[pick]}
            common = {"httpVersion": "HTTP/2", "cookies": [], "headersSize": -1, "bodySize": -1}
            received = {"content-type": content["mimeType"], "x-request-id": rng.randbytes(12).hex(), "server": "edge"}
            wait = rng.randint(5, 400)
            entry = {
                "startedDateTime": (START + timedelta(milliseconds=450 * index)).isoformat(),
                "time": wait + 2,
                "request": {
                    "method": method,
                    "url": url,
                    "headers": pairs(sent),
                    "queryString": [],
                    **posted,
                    **common,
                },
                "response": {
                    "status": 200 if rng.random() < 0.98 or index % 50 == 0 else 500,
                    "statusText": "",
                    "headers": pairs(received),
                    "content": {"size": len(content["text"]), **content},
                    "redirectURL": "",
                    **common,
                },
                "cache": {},
                "timings": {"send": 1, "wait": wait, "receive": 1},
            }
            file.write(("," if index else "") + json.dumps(entry))
        file.write("]}}")
    return probe


if __name__ == "__main__":
    print(json.dumps(make_har(int(sys.argv[1]), sys.argv[2], *map(int, sys.argv[3:]))))
