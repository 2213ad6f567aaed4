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
      jar: new http.CookieJar(), // an empty jar, since the script keeps the cookies itself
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
  // k6 joins repeated headers with commas. A new cookie begins at `, name=`; the comma in a date does not match.
  for (const line of (headers["set-cookie"] || "").split(/, (?=[^;,=\s]+=)/)) if (line) storeCookie(url, line);
  return { url, status: response.status, headers, text: response.body || "" };
}

// Takes a reply that k6 read as binary, whose `text` is a buffer. Returns the reply with `bytes` added, and with
// `text` decoded from them as UTF-8. To decode them, each byte is written as a percent escape, which `unquote` reads.
function withBytes(reply) {
  const bytes = new Uint8Array(reply.text || 0);
  return { ...reply, bytes, text: unquote(toHex(bytes).replace(/../g, "%$&")) };
}

// Records a check, and ends the iteration if it fails.
function verify(reply, name, expected) {
  const fault = difference(reply, expected);
  if (!check(fault, { [name]: (text) => !text })) throw new Error(`${name}: ${fault}`);
}

// basicAuth, digestAuth and awsAuth each return the `authenticate` option of `send`: a function of the request and of
// `transmit`. Calling `transmit(headers)` sends the request with these further headers, and returns the reply.

function basicAuth(user, password) {
  return (request, transmit) => transmit({ authorization: `Basic ${toBase64(`${user}:${password}`)}` });
}

// Answers a Digest challenge (RFC 7616).
function digestAuth(user, password) {
  return ({ method, url }, transmit) => {
    const refusal = transmit();
    const challenge = /\bDigest (.*)/i.exec(refusal.headers["www-authenticate"] || "");
    if (refusal.status !== 401 || !challenge) return refusal;

    // Each pair is key="quoted" or key=bare. They are reversed so that the first of two with one key counts.
    const pairs = Array.from(challenge[1].matchAll(/(\w+)=(?:"([^"]*)"|([^\s,]*))/g)).reverse();
    const offer = Object.fromEntries(pairs.map(([, key, quoted, bare]) => [key.toLowerCase(), bare || quoted]));
    const { realm, nonce, opaque, qop, algorithm = "MD5" } = offer;

    // k6's name for the hash of `SHA-256-sess` is `sha256`.
    const hash = (...parts) => hexDigest(algorithm.toLowerCase().replace(/-(sess)?/g, ""), parts.join(":"));
    const uri = splitUrl(url).path + splitUrl(url).query;
    const cnonce = randomText(16, "0-9a-f");
    let secret = hash(user, realm, password);
    if (/-sess$/i.test(algorithm)) secret = hash(secret, nonce, cnonce);
    // With qop, the response also covers how often the nonce was used (once), and the client's nonce.
    const response = hash(secret, nonce, ...(qop ? ["00000001", cnonce, "auth"] : []), hash(method, uri));

    let parameters = `username="${user}", realm="${realm}", nonce="${nonce}", uri="${uri}", response="${response}"`;
    if (opaque) parameters += `, opaque="${opaque}"`;
    if (qop) parameters += `, qop=auth, nc=00000001, cnonce="${cnonce}"`;
    return transmit({ authorization: `Digest ${parameters}, algorithm=${algorithm}` });
  };
}

// Signs a request with AWS Signature Version 4.
function awsAuth(keyId, secret, region, service) {
  return ({ method, url, headers, body }, transmit) => {
    const now = utcTime("%Y%m%dT%H%M%SZ");
    const allHeaders = { ...headers, "x-amz-date": now };
    const signedNames = Object.keys(allHeaders).filter((name) => name === "host" || name.startsWith("x-amz")).sort();

    const { path, query } = splitUrl(url);
    const canonical = (text) => quote(unquote(text.replaceAll("+", " ")), "");
    const queryPairs = Array.from(query.slice(1).matchAll(/([^&=]+)=?([^&]*)/g));
    // While the pairs are sorted, a space stands for `=`: it sorts before every character of a key, and `=` does not.
    const sortedPairs = queryPairs.map(([, key, value]) => `${canonical(key)} ${canonical(value)}`).sort();

    const canonicalRequest = [
      method,
      service === "s3" ? path : quote(path), // all other services escape the path twice
      sortedPairs.join("&").replaceAll(" ", "="),
      signedNames.map((name) => `${name}:${String(allHeaders[name]).trim().replace(/\s+/g, " ")}\n`).join(""),
      signedNames.join(";"),
      allHeaders["x-amz-content-sha256"] || hexDigest("sha256", body || ""),
    ];
    const scope = `${now.slice(0, 8)}/${region}/${service}/aws4_request`;
    const requestHash = hexDigest("sha256", canonicalRequest.join("\n"));

    // Each HMAC is the key of the next. The parts of the scope give the signing key, and the last text is signed.
    let signature = toHex(`AWS4${secret}`);
    for (const text of [...scope.split("/"), `AWS4-HMAC-SHA256\n${now}\n${scope}\n${requestHash}`]) {
      signature = crypto.hmac("sha256", fromHex(signature).buffer, text, "hex");
    }
    const parameters = `Credential=${keyId}/${scope}, SignedHeaders=${signedNames.join(";")}, Signature=${signature}`;
    return transmit({ "x-amz-date": now, authorization: `AWS4-HMAC-SHA256 ${parameters}` });
  };
}

let cookieJar = [];

function loadCookies() {
  return cookieJar;
}

function saveCookies(cookies) {
  cookieJar = cookies;
}

// Returns the elements that the selector matches, each with its attributes, its text and a function for its HTML.
function elements(page, selector) {
  return parseHTML(page).find(selector).toArray().map((match) => {
    const node = match.get(0);
    const attributes = Object.fromEntries(Object.values(node.attributes()).map((attr) => [attr.name, attr.value]));
    const html = () => {
      const attributeTexts = Object.entries(attributes).map(([name, value]) => ` ${name}="${escapeHtml(value)}"`);
      return `<${node.nodeName()}${attributeTexts.join("")}>${node.innerHTML() || ""}</${node.nodeName()}>`;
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
