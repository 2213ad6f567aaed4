// What a k6 script needs besides values.js and client.js.
// A comment that stands alone explains the next definition, and is not copied into scripts.

import { check } from "k6";

import crypto from "k6/crypto";

import encoding from "k6/encoding";

import { parseHTML } from "k6/html";

import http from "k6/http";

function input(name, fallback) {
  if (__ENV[name] === undefined && fallback === undefined) throw new Error(`Set the environment variable ${name}.`);
  return __ENV[name] === undefined ? fallback : __ENV[name];
}

// Runs one iteration with no cookies. An exception fails a check, and so the threshold.
function iteration(steps) {
  let hasCompleted = false;
  try {
    saveCookies([]);
    steps();
    hasCompleted = true;
  } finally {
    check(hasCompleted, { "every step completes": Boolean });
  }
}

// Sends one request, and follows no redirect. Other options are k6's own.
function send(method, target, { headers = {}, body = null, authenticate, ...params } = {}) {
  const url = sendable(target.startsWith("/") ? ORIGIN + target : target);
  // Unlike a browser, k6 asks for no compression by itself.
  const allHeaders = { host: splitUrl(url).address, "accept-encoding": "gzip, deflate, br", ...HEADERS, ...headers };
  function transmit(extraHeaders) {
    const cookies = cookieHeader(url);
    const content = ArrayBuffer.isView(body) ? body.buffer : body;
    const response = http.request(method, rerouted(url, __ENV.HOSTS), content, {
      headers: { ...(cookies && { cookie: cookies }), ...allHeaders, ...extraHeaders },
      jar: new http.CookieJar(),
      redirects: 0,
      ...params,
    });
    return replyOf(url, response);
  }
  return authenticate ? authenticate({ method, url, headers: allHeaders, body }, transmit) : transmit();
}

function replyOf(url, response) {
  if (!response.status) throw new Error(response.error);
  const headers = {};
  for (const [name, value] of Object.entries(response.headers)) headers[name.toLowerCase()] = value;
  // k6 joins repeated headers with commas.
  for (const line of (headers["set-cookie"] || "").split(/, (?=[^;,=\s]+=)/)) if (line) storeCookie(url, line);
  return { url, status: response.status, headers, text: response.body || "" };
}

// Gives a reply that k6 read as binary its bytes, and a text for the checks.
function withBytes(reply) {
  const bytes = new Uint8Array(reply.text || 0);
  return { ...reply, bytes, text: unquote(toHex(bytes).replace(/../g, "%$&")) };
}

// Records a check, and ends the iteration if it fails.
function verify(reply, name, expected) {
  const fault = difference(reply, expected);
  if (!check(fault, { [name]: (text) => !text })) throw new Error(`${name}: ${fault}`);
}

// Each kind of authentication gives a function that `send` calls with the request and with `transmit`. That sends the
// request with further headers, and returns the reply.

function basicAuth(user, password) {
  return (request, transmit) => transmit({ authorization: `Basic ${toBase64(`${user}:${password}`)}` });
}

// Answers a Digest challenge (RFC 7616).
function digestAuth(user, password) {
  return ({ method, url }, transmit) => {
    const refusal = transmit();
    const challenge = /\bDigest (.*)/i.exec(refusal.headers["www-authenticate"] || "");
    if (refusal.status !== 401 || !challenge) return refusal;
    const pairs = Array.from(challenge[1].matchAll(/(\w+)=(?:"([^"]*)"|([^\s,]*))/g)).reverse();
    const offer = Object.fromEntries(pairs.map(([, key, quoted, bare]) => [key.toLowerCase(), bare || quoted]));
    const { realm, nonce, opaque, qop, algorithm = "MD5" } = offer;
    const hash = (...parts) => hexDigest(algorithm.toLowerCase().replace(/-(sess)?/g, ""), parts.join(":"));
    const uri = splitUrl(url).path + splitUrl(url).query;
    const cnonce = randomText(16, "0-9a-f");
    let secret = hash(user, realm, password);
    if (/-sess$/i.test(algorithm)) secret = hash(secret, nonce, cnonce);
    const response = hash(secret, nonce, ...(qop ? ["00000001", cnonce, "auth"] : []), hash(method, uri));
    let proof = `username="${user}", realm="${realm}", nonce="${nonce}", uri="${uri}", response="${response}"`;
    if (opaque) proof += `, opaque="${opaque}"`;
    if (qop) proof += `, qop=auth, nc=00000001, cnonce="${cnonce}"`;
    return transmit({ authorization: `Digest ${proof}, algorithm=${algorithm}` });
  };
}

// The loop chains HMACs, each keyed with the one before: over the date, the region, the service and `aws4_request`,
// which gives the signing key, and last over AWS's "string to sign".

// Signs a request with AWS Signature Version 4.
function awsAuth(keyId, secret, region, service) {
  return ({ method, url, headers, body }, transmit) => {
    const now = utcTime("%Y%m%dT%H%M%SZ");
    const dated = { ...headers, "x-amz-date": now };
    const names = Object.keys(dated).filter((name) => name === "host" || name.startsWith("x-amz")).sort();
    const { path, query } = splitUrl(url);
    const canonical = (text) => quote(unquote(text.replaceAll("+", " ")), "");
    const pairs = Array.from(query.slice(1).matchAll(/([^&=]+)=?([^&]*)/g));
    // A space sorts before every character of a name, which `=` does not.
    const sorted = pairs.map(([, key, value]) => `${canonical(key)} ${canonical(value)}`).sort();
    const canonicalRequest = [
      method,
      service === "s3" ? path : quote(path), // all other services escape the path twice
      sorted.join("&").replaceAll(" ", "="),
      names.map((name) => `${name}:${String(dated[name]).trim().replace(/\s+/g, " ")}\n`).join(""),
      names.join(";"),
      dated["x-amz-content-sha256"] || hexDigest("sha256", body || ""),
    ];
    const scope = `${now.slice(0, 8)}/${region}/${service}/aws4_request`;
    const requestHash = hexDigest("sha256", canonicalRequest.join("\n"));
    let signature = toHex(`AWS4${secret}`);
    for (const text of [...scope.split("/"), `AWS4-HMAC-SHA256\n${now}\n${scope}\n${requestHash}`]) {
      signature = crypto.hmac("sha256", fromHex(signature).buffer, text, "hex");
    }
    const proof = `Credential=${keyId}/${scope}, SignedHeaders=${names.join(";")}, Signature=${signature}`;
    return transmit({ "x-amz-date": now, authorization: `AWS4-HMAC-SHA256 ${proof}` });
  };
}

let cookieJar = [];

function loadCookies() {
  return cookieJar;
}

function saveCookies(cookies) {
  cookieJar = cookies;
}

function elements(page, selector) {
  return parseHTML(page).find(selector).toArray().map((match) => {
    const node = match.get(0);
    const attributes = Object.fromEntries(Object.values(node.attributes()).map((each) => [each.name, each.value]));
    const html = () => {
      const written = Object.entries(attributes).map(([name, value]) => ` ${name}="${escapeHtml(value)}"`);
      return `<${node.nodeName()}${written.join("")}>${node.innerHTML() || ""}</${node.nodeName()}>`;
    };
    return { attributes, text: match.text(), html };
  });
}

function hexDigest(algorithm, value) {
  return crypto[algorithm](asBytes(value).buffer, "hex");
}

function toBase64(value) {
  return encoding.b64encode(asBytes(value).buffer);
}

function fromBase64(text) {
  const letters = text.replaceAll("-", "+").replaceAll("_", "/").replace(/[=\s]/g, "");
  return new Uint8Array(encoding.b64decode(letters, "rawstd"));
}
