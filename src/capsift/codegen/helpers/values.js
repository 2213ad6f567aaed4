// The functions with which a generated script takes values from replies and builds the values of its requests. They are
// those of values.py, and stand-ins for parts of Python's standard library. Bytes are a Uint8Array.
// A script gets a copy of the definitions that it uses, each with the comment directly above it. A comment that stands
// alone explains the next definition, and is not copied.
// k6.js and postman.js each supply elements, hexDigest, toBase64 and fromBase64.

// Follows keys and positions, and throws where one is missing. A negative position counts from the end.
function at(value, ...keys) {
  for (const key of keys) {
    const place = Array.isArray(value) && key < 0 ? value.length + key : key;
    if (value === null || !Object.prototype.hasOwnProperty.call(value, place)) {
      throw new Error(`The reply has no ${key}`);
    }
    value = value[place];
  }
  return value;
}

// Returns what the page has put into the fields of a form. Of two with one name, the first counts.
function formFields(page, selector) {
  const fields = elements(page, `${selector} input[name], ${selector} textarea[name]`).reverse();
  return Object.fromEntries(fields.map((field) => [field.attributes.name, field.attributes.value || field.text]));
}

function hiddenName(page, selector, position) {
  return at(elements(page, `${selector} input[type=hidden][name]`), position).attributes.name;
}

// Returns an attribute, or else the text, of the first element that the selector matches.
function select(page, selector, attribute = "") {
  const [element] = elements(page, selector);
  if (!element) throw new Error(`The page has no ${selector}`);
  return attribute ? at(element.attributes, attribute) : element.text.trim();
}

// Returns the HTML of the elements that the selector matches and whose text holds the label.
function rowsWith(page, selector, label) {
  const rows = elements(page, selector).filter((row) => row.text.includes(label));
  return rows.map((row) => row.html()).join("\n");
}

// Returns what the pattern's group holds in each of its matches. Throws if there is none.
function findAll(text, pattern) {
  const groups = Array.from(String(text).matchAll(new RegExp(pattern, "g")), (match) => match[1] || "");
  if (!groups.length) throw new Error(`The reply has nothing like ${pattern}`);
  return groups;
}

// Returns what the pattern's group holds in one of its matches.
function search(text, pattern, position = 0) {
  return at(findAll(text, pattern), position);
}

// Compares whole numbers, also where they are too long for a float to tell apart.
function isHigher(one, other) {
  return Number(one) === Number(other) ? String(one) > String(other) : Number(one) > Number(other);
}

// Returns the highest number that the pattern's group holds, which is the newest id.
function highest(text, pattern) {
  return findAll(text, pattern).reduce((best, number) => (isHigher(number, best) ? number : best));
}

// The pattern takes the key and the value in a lookahead, which consumes nothing. So `?next=/a?id=7` has both `next`
// and `id`, although the second lies inside the first.

// Returns a parameter of a URL's query or fragment, or of a form.
function parameter(text, name) {
  const keyAndValue = /(?:^|[?#&])(?=([^?#&=]*)=([^#&]+))/g;
  const matches = Array.from(text.replaceAll("+", " ").matchAll(keyAndValue));
  const parameters = Object.fromEntries(matches.map(([, key, value]) => [unquote(key), unquote(value)]));
  return at(parameters, name);
}

// Returns a segment of the URL's path.
function segment(url, position) {
  return unquote(at(splitUrl(url).path.split("/"), position));
}

// Returns the parts of a URL. Each keeps its punctuation, as in `https:` and `?page=2`.
function splitUrl(url) {
  const parts = /^([a-z][a-z\d+.-]*:)?(\/\/[^/?#]*)?([^?#]*)(\?[^#]*)?(#.*)?/i.exec(url);
  const [, scheme = "", authority = "", path, query = "", fragment = ""] = parts;
  const address = authority.replace(/^\/\/(.*@)?/, ""); // the host and the port, without `//user@`
  const host = address.replace(/:\d*$/, "").toLowerCase();
  return { scheme, authority, address, host, path, query, fragment };
}

// Resolves a link against a base URL, as RFC 3986 does.
function urljoin(baseUrl, reference) {
  const base = splitUrl(baseUrl);
  const link = splitUrl(reference);
  if (link.authority) return link.scheme ? reference : base.scheme + reference;
  if (link.scheme && link.scheme !== base.scheme) return reference;
  if (!link.path) return base.scheme + base.authority + base.path + (link.query || base.query) + link.fragment;
  const baseFolder = base.path.replace(/[^/]*$/, "") || "/";
  let path = link.path.startsWith("/") ? link.path : baseFolder + link.path;
  if (path.endsWith("/.") || path.endsWith("/..")) path += "/"; // it names a folder
  const names = [];
  for (const name of path.split("/").slice(1)) {
    if (name === "..") names.pop();
    else if (name !== ".") names.push(name);
  }
  return `${base.scheme}${base.authority}/${names.join("/")}${link.query}${link.fragment}`;
}

function escaped(text) {
  return quote(text, "");
}

function quote(text, safe = "/") {
  const percentEscape = (byte) => `%${byte.charCodeAt(0).toString(16).toUpperCase().padStart(2, "0")}`;
  return byteString(text).replace(/[^\w.~-]/g, (byte) => (safe.includes(byte) ? byte : percentEscape(byte)));
}

function quotePlus(text, safe = "") {
  return quote(text, `${safe} `).replaceAll(" ", "+");
}

// Decodes percent escapes. In a run of them that is not UTF-8, each byte beyond ASCII becomes U+FFFD.
function unquote(text) {
  return String(text).replace(/(%[0-9a-f]{2})+/gi, (escapes) => {
    try {
      return decodeURIComponent(escapes);
    } catch (notUtf8) {
      return unescape(escapes).replace(/[\x80-\xff]/g, "\ufffd");
    }
  });
}

function pairsOf(fields) {
  return Array.isArray(fields) || fields instanceof Map ? Array.from(fields) : Object.entries(fields);
}

function urlencode(fields) {
  return pairsOf(fields).map(([name, value]) => `${quotePlus(name)}=${quotePlus(value)}`).join("&");
}

// A JSON number that a float would round, or write in another way.
class ExactNumber {
  constructor(text) {
    this.text = text;
  }
  toString() {
    return this.text;
  }
}

// Returns a plain number if that is written the same way, and otherwise an ExactNumber.
function jsonNumber(value) {
  const text = String(value);
  if (!/^-?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(text)) throw new Error(`${text} is not a number`);
  return String(Number(text)) === text ? Number(text) : new ExactNumber(text);
}

// Drops a plus sign and leading zeros, as Python's int does: ` +007` is 7.

function integer(text) {
  return jsonNumber(String(text).trim().replace(/^(-?)\+?0*(?=\d)/, "$1"));
}

// JSON.parse would round long numbers, so this parses by itself. The tokens are strings, brackets, and bare words or
// numbers. Commas and colons are skipped, so an object's tokens are just its keys and values in turn.

// Parses JSON, also after a prefix such as `)]}'` or `callback(`. Numbers keep their text.
function parseJson(text) {
  const prefix = /^(\)\]\}.)?[^[{"]*(?=[[{"])/; // `)]}'`, then all up to the first bracket or quotation mark
  const stringOrBracketOrWord = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[\w.+-]+/g;
  const tokens = String(text).replace(prefix, "").match(stringOrBracketOrWord) || [];
  let position = 0;
  function readUntilClosed(readItem) {
    const items = [];
    while (tokens[position] !== "]" && tokens[position] !== "}") items.push(readItem());
    position++;
    return items;
  }
  function readValue() {
    const token = tokens[position++];
    if (token === undefined) throw new Error("The reply is not JSON");
    if (token === "[") return readUntilClosed(readValue);
    if (token === "{") return Object.fromEntries(readUntilClosed(() => [readValue(), readValue()]));
    if (/^-?\d/.test(token)) return jsonNumber(token);
    return JSON.parse(token.replace(/[\x00-\x1f]/g, jsonEscaped)); // JSON.parse refuses raw control characters
  }
  return readValue();
}

// Returns compact JSON, in which each number has its own text.
function jsonText(value) {
  if (value instanceof ExactNumber) return value.text;
  if (Array.isArray(value)) return `[${value.map(jsonText).join(",")}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const members = pairsOf(value).map(([key, item]) => `${jsonText(key)}:${jsonText(item)}`);
  return `{${members.join(",")}}`;
}

// Returns the text as it stands between the quotes of a JSON string.
function jsonEscaped(text) {
  return JSON.stringify(String(text)).slice(1, -1);
}

function asciiJsonEscaped(text) {
  const unicodeEscape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return jsonEscaped(text).replace(/[^ -~]/g, unicodeEscape);
}

function jsonUnescaped(text) {
  return JSON.parse(`"${text}"`);
}

// Returns the objects that have this value under this key.
function having(items, key, value) {
  const matching = items.filter((item) => item !== null && String(item[key]) === String(value));
  if (!matching.length) throw new Error(`The reply lists nothing whose ${key} is ${value}`);
  return matching;
}

// Returns the only object, or else the first that has this value under this key.
function onlyOrHaving(items, key, value) {
  return items.length === 1 ? items[0] : having(items, key, value)[0];
}

// Returns the object with the highest id.
function newest(items, key) {
  return items.reduce((best, item) => (isHigher(at(item, key), at(best, key)) ? item : best), at(items, 0));
}

function replaced(items, old, replacement) {
  return items.map((item) => (jsonText(item) === jsonText(old) ? replacement : item));
}

function without(items, unwanted) {
  return items.filter((item) => jsonText(item) !== jsonText(unwanted));
}

// Returns the data of each server-sent event.
function events(stream) {
  const hasField = (block) => /^\w/m.test(block); // and not only comments, which start with a colon
  const dataLines = (block) => Array.from(block.matchAll(/^data: ?([^\n]*)/gm), (match) => match[1]);
  const blocks = stream.replaceAll("\r", "").split("\n\n");
  return blocks.filter(hasField).map((block) => dataLines(block).join("\n"));
}

function lines(text) {
  return text.trim() ? text.trim().split(/\r\n|[\r\n\x1c-\x1e]/) : [];
}

// Each gRPC message follows a byte that flags compression, and four for its length.

function grpcMessages(body) {
  const messages = [];
  while (body.length) {
    if (body[0] & 1) throw new Error("A compressed gRPC message cannot be read");
    const length = body.slice(1, 5).reduce((total, byte) => total * 256 + byte, 0);
    const end = 5 + length;
    messages.push(body.slice(5, end));
    body = body.slice(end);
  }
  return messages;
}

// Returns a number of any size, given its digits in some base with the lowest first.
function numberFrom(digits, base) {
  const decimals = [0]; // the number so far, with its lowest decimal digit first
  for (const digit of Array.from(digits).reverse()) {
    // Long multiplication: decimals = decimals * base + digit.
    let carry = digit;
    for (let place = 0; place < decimals.length || carry; place++) {
      const sum = (decimals[place] || 0) * base + carry;
      decimals[place] = sum % 10;
      carry = Math.floor(sum / 10);
    }
  }
  return jsonNumber(decimals.reverse().join(""));
}

// A protobuf message is a run of keys and values. A key is a varint: the field's number, and in its low three bits the
// wire type. A varint has seven bits in each byte, the lowest first, and the top bit says that another byte follows.

// Returns each value of a message's field, as bytes or a number.
function protobuf(message, number) {
  let position = 0;
  function take(size) {
    const start = position;
    position += size;
    return message.slice(start, position);
  }
  function varint() {
    let size = 1;
    while (message[position + size - 1] & 0x80) size++;
    return numberFrom(take(size).map((byte) => byte & 0x7f), 128);
  }
  function readValue(wireType) {
    if (wireType === 2) return take(varint()); // a length, then so many bytes
    if (wireType === 1) return numberFrom(take(8), 256); // 64 bits
    if (wireType === 5) return numberFrom(take(4), 256); // 32 bits
    return varint();
  }
  const values = [];
  for (let key = varint(); key; key = varint()) {
    const field = key >>> 3;
    const value = readValue(key & 7);
    if (field === number) values.push(value);
  }
  return values;
}

// Returns the bytes as text, and throws unless they are UTF-8.
function asText(bytes) {
  const percentEscapes = toHex(bytes).replace(/../g, "%$&");
  return decodeURIComponent(percentEscapes);
}

// Returns a character for each byte of the text in UTF-8.
function byteString(text) {
  return unescape(encodeURIComponent(text));
}

function asBytes(...parts) {
  const utf8 = (text) => Array.from(byteString(text), (byte) => byte.charCodeAt(0));
  const pieces = parts.map((part) => (ArrayBuffer.isView(part) ? part : utf8(part)));
  const bytes = new Uint8Array(pieces.reduce((length, piece) => length + piece.length, 0));
  let position = 0;
  for (const piece of pieces) {
    bytes.set(piece, position);
    position += piece.length;
  }
  return bytes;
}

// Returns the text with line breaks as a browser submits them.
function withCrlf(text) {
  return text.replace(/\r?\n/g, "\r\n");
}

// Returns a multipart body. A field's value is text, or a file as [file name, content, content type].
function multipart(boundary, fields) {
  const parts = pairsOf(fields).map(([name, value]) => {
    const head = `--${boundary}\r\nContent-Disposition: form-data; name="${name}"`;
    if (!Array.isArray(value)) return asBytes(head, "\r\n\r\n", value, "\r\n");
    const [fileName, content, type] = value;
    return asBytes(head, `; filename="${fileName}"\r\nContent-Type: ${type}\r\n\r\n`, content, "\r\n");
  });
  return asBytes(...parts, `--${boundary}--\r\n`);
}

function toHex(value) {
  return Array.from(asBytes(value), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

function fromHex(text) {
  return Uint8Array.from(String(text).match(/[0-9a-f]{2}/gi) || [], (pair) => parseInt(pair, 16));
}

function toBase64Url(value) {
  return toBase64(value).replaceAll("+", "-").replaceAll("/", "_");
}

function unpadded(text) {
  return text.replace(/=+$/, "");
}

function escapeHtml(text) {
  const references = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#x27;" };
  return String(text).replace(/[&<>"']/g, (character) => references[character]);
}

// Has the HTML parser decode each character reference, such as `&amp;`.
function unescapeHtml(text) {
  return text.replace(/&#?\w+;?/g, (reference) => elements(`<p>${reference}</p>`, "p")[0].text);
}

// Returns the CRC-32 of zlib, in hex.
function crc32(value) {
  const polynomial = 0xedb88320;
  let crc = -1; // all bits set
  for (const byte of asBytes(value)) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? polynomial : 0);
  }
  const unsigned = ~crc >>> 0;
  return unsigned.toString(16).padStart(8, "0");
}

function digest(value, algorithm, encoding) {
  const hex = algorithm === "crc32" ? crc32(value) : hexDigest(algorithm, value);
  const raw = fromHex(hex);
  const byEncoding = {
    hex,
    HEX: hex.toUpperCase(),
    base64: toBase64(raw),
    base64_unpadded: unpadded(toBase64(raw)),
    base64url: unpadded(toBase64Url(raw)),
    base64url_padded: toBase64Url(raw),
  };
  return byEncoding[encoding];
}

function newUuid() {
  const hex = (length) => randomText(length, "0-9a-f");
  return `${hex(8)}-${hex(4)}-4${hex(3)}-${randomText(1, "89ab")}${hex(3)}-${hex(12)}`;
}

// Returns random characters of a class such as `0-9a-f`.
function randomText(length, letters) {
  const ascii = String.fromCharCode(...Array(128).keys());
  const alphabet = ascii.match(new RegExp(`[${letters}]`, "g"));
  return Array.from({ length }, () => alphabet[Math.floor(Math.random() * alphabet.length)]).join("");
}

// Returns the time since 1970 in so many digits: 10 for seconds, 13 for milliseconds.
function epoch(digits) {
  return String(Date.now()).padEnd(digits, "0").slice(0, digits);
}

// Returns the time in a layout of %Y, %m, %d, %H, %M, %S and, for milliseconds, %L.
function utcTime(layout) {
  const numbers = new Date().toISOString().match(/\d+/g); // from the year to the milliseconds, in the order YmdHMSL
  return layout.replace(/%([YmdHMSL])/g, (_, letter) => numbers["YmdHMSL".indexOf(letter)]);
}

function httpDate() {
  return new Date().toUTCString();
}

function unsupported(action) {
  throw new Error(`This script cannot ${action}`);
}
