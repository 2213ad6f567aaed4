// An OpenID provider with its own login and consent pages, a client page, and an API that needs a token.
import fs from "node:fs";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const port = Number(process.argv[2]);
const issuer = `http://127.0.0.1:${port}`;
const client = {
  client_id: "spa",
  token_endpoint_auth_method: "none",
  redirect_uris: [`${issuer}/app`],
  grant_types: ["authorization_code"],
};
const provider = new Provider(issuer, { clients: [client], cookies: { keys: ["k1k1k1k1"] }, clientBasedCORS: () => true });

async function saveNote(context) {
  const token = await provider.AccessToken.find(context.get("authorization").slice("Bearer ".length));
  if (!token) {
    context.status = 401;
    return;
  }
  fs.writeFileSync("note.txt", (await json(context.req)).text);
  context.status = 201;
  context.body = { ok: true };
}

provider.use(async (context, next) => {
  if (context.path === "/app") {
    context.type = "html";
    context.body = fs.readFileSync("app.html", "utf8").replace("ISSUER", issuer);
  } else if (context.path === "/api/notes") {
    await saveNote(context);
  } else {
    await next();
  }
});
provider.listen(port, "127.0.0.1");
