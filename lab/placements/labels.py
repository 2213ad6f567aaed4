"""A label stands beside the secret in some text: a configuration file, a script, a log or a page."""

from .kit import CODE, HTML, KEY, LETTERS, NAME, PASSWORD, PLAIN_PASSWORD, SCRIPT, WORDS, XML, Placement, get, post

YAML = "application/yaml"


def served(name, secret, text, media_type=""):
    return Placement(f"text: {name}", secret, get("/files/current", text, media_type))


def uploaded(name, secret, text, media_type=""):
    return Placement(f"text: {name}", secret, post("/files", text, send_type=media_type))


def in_json(name, secret, text):
    return Placement(f"text: {name}", secret, post("/api/jobs", {"queue": "«default»", "content": text}))


PLACEMENTS = [
    served("INI", PASSWORD, "[database]\nuser = «shop»\npassword = §\nport = «5432»\n"),
    uploaded("INI, letters", LETTERS, "[client]\r\nuser=«backup»\r\npassword=§\r\n"),
    served("INI, words", WORDS, "[vault]\npassphrase = §\ncipher = «twofish»\n"),
    served("TOML", LETTERS, '[smtp]\nhost = "«mail.shop.test»"\npassword = "§"\n', "application/toml"),
    served("properties", PASSWORD, "spring.datasource.username=«orders»\nspring.datasource.password=§\n"),
    served("YAML", LETTERS, "db:\n  adapter: «postgresql»\n  password: §\n  pool: 5\n", YAML),
    uploaded("YAML, quoted words", WORDS, "wifi:\n  ssid: «Attic»\n  password: '§'\n", YAML),
    uploaded("YAML, block", PASSWORD, "client_secret: >-\n  §\nregion: «eu-north»\n", YAML),
    uploaded(
        "YAML, name and value", LETTERS, "env:\n- name: DB_PASSWORD\n  value: §\n- name: TZ\n  value: «UTC»\n", YAML
    ),
    served("compose file", PLAIN_PASSWORD, "environment:\n  - POSTGRES_DB=«wiki»\n  - POSTGRES_PASSWORD=§\n", YAML),
    served(".env", LETTERS, "APP_ENV=«production»\nDB_PASS=§\nDB_PORT=3306\n"),
    served(".env, key", KEY, "APP_NAME=«Ledger»\nMAILER_API_KEY=§\n", "application/octet-stream"),
    uploaded("shell export", WORDS, '#!/bin/sh\nexport BORG_PASSPHRASE="§"\nborg «create»\n'),
    uploaded("Dockerfile", PLAIN_PASSWORD, "FROM «debian:12»\nENV ADMIN_PASSWORD §\n"),
    uploaded("command option", PLAIN_PASSWORD, "backup --host «db1» --password § --verbose\n"),
    uploaded("curl user", PLAIN_PASSWORD, "curl -u deploy:§ «https://ci.shop.test/build»\n"),
    uploaded("mysql option", PLAIN_PASSWORD, "mysql -u root -p§ «inventory»\n"),
    served("netrc", PLAIN_PASSWORD, "machine «ftp.shop.test» login «uploader» password §\n"),
    served("wpa_supplicant", WORDS, 'network={\n\tssid="«Workshop»"\n\tpsk="§"\n}\n'),
    served("redis.conf", LETTERS, "bind «127.0.0.1»\nrequirepass §\nappendonly yes\n"),
    served("JavaScript object", LETTERS, 'window.cfg={user:"«kiosk»",password:"§",retries:3};', SCRIPT),
    served("JavaScript constant", KEY, "const API_SECRET = '§';\nconst REGION = '«westeurope»';", SCRIPT),
    served("JavaScript template", WORDS, "let title = `«Welcome»`; let adminPassword = `§`;", SCRIPT),
    served("PHP define", PASSWORD, "<?php\ndefine( 'DB_USER', '«blog»' );\ndefine( 'DB_PASSWORD', '§' );\n"),
    served("PHP array", LETTERS, "<?php return ['driver' => '«mysql»', 'password' => '§'];"),
    served("PHP index", PASSWORD, "$cfg['host'] = '«localhost»';\n$cfg['password'] = '§';\n"),
    served("Python dictionary", LETTERS, "DATABASES = {'default': {'NAME': '«polls»', 'PASSWORD': '§'}}"),
    uploaded(
        "Terraform", PASSWORD, 'resource "db" "main" {\n  engine          = "«mariadb»"\n  master_password = "§"\n}'
    ),
    uploaded("XML with a bare ampersand", LETTERS, "<c><firm>«Black» & Co</firm><password>§</password></c>", XML),
    served("XML, cut", PASSWORD, "<config><user>«operator»</user><Password>§</Password><opt", XML),
    served("XML attribute", LETTERS, '<users><user username="«tomcat»" password="§" roles="«manager»"/></users>', XML),
    served(
        "XML key and value", PASSWORD, '<s><add key="SmtpPassword" value="§"/><add key="M" value="«fast»"/></s>', XML
    ),
    uploaded("XML CDATA", WORDS, "<a><host>«nas01»</host><password><![CDATA[§]]></password></a>", XML),
    served("XML property", LETTERS, "<p><name>db.password</name><value>§</value><by>«site»</by></p>", XML),
    served(
        "property list", PASSWORD, "<dict><key>Password</key><string>§</string><key>«Hidden»</key><true/></dict>", XML
    ),
    served("JSON, cut", LETTERS, '{"user":"«auditor»","password":"§","groups":["a', "application/json"),
    served("JSON with comments", LETTERS, '{\n // «staging»\n "password": "§",\n}', "application/json"),
    served("JSONP", LETTERS, 'done({"ssid":"«Garage»","password":"§"});', SCRIPT),
    served("HTML table", PASSWORD, "<tr><td>User</td><td>«guest7»</td></tr><tr><td>Password</td><td>§</td></tr>", HTML),
    served("HTML definition", LETTERS, "<dl><dt>Network</dt><dd>«Library»</dd><dt>Password:</dt><dd>§</dd></dl>", HTML),
    served(
        "HTML bold label", PASSWORD, "<p>«Account created»</p><p><b>Temporary password:</b> <code>§</code></p>", HTML
    ),
    served("HTML label and input", KEY, '<h1>«Access»</h1><label>API key</label><input readonly value="§">', HTML),
    served(
        "HTML, escaped JSON", LETTERS, '<div id="«root»" data-p="{&quot;password&quot;:&quot;§&quot;}"></div>', HTML
    ),
    served("mail", NAME, "Hello «Marguerite»,\n\nUsername: «mdupont»\nPassword: §\n\nRegards"),
    in_json("text message", CODE, "Your verification code is §. It «expires» in 10 minutes."),
    served("log line", LETTERS, "«2026-01-05» 10:00:01 DEBUG bind user=«ldapsync» password=§ result=«success»\n"),
    served("object dump", PASSWORD, "«IllegalStateException»: Account(name=«svc», password=§, active=true)"),
    served("event stream", LETTERS, 'event: «created»\ndata: {"password":"§"}\n\n', "text/event-stream"),
    served("CSV column", PASSWORD, "username,password,role\n«jdoe»,§,«editor»\n", "text/csv"),
    served("URL in an error", PLAIN_PASSWORD, "Cannot reach amqp://worker:§@«queue.internal»:5672/jobs, «retrying»"),
    served("URL without a user", LETTERS, "CACHE=redis://:§@«cache.internal»:6379/0\n"),
    served("git remote", PLAIN_PASSWORD, '[remote "«origin»"]\n\turl = https://ci:§@«git.shop.test»/app.git\n'),
    in_json("URL in JSON", PLAIN_PASSWORD, "rtsp://viewer:§@«192.0.2.14»/stream1"),
    in_json("ADO.NET", PASSWORD, "Server=«sql01»;Database=«Sales»;User Id=sa;Password=§;Encrypt=true"),
    served("ODBC", LETTERS, "Driver={«PostgreSQL»};Uid=report;Pwd=§;Port=5432"),
    in_json("JDBC query", LETTERS, "jdbc:mysql://«db2»:3306/shop?user=app&password=§&useSSL=true"),
    in_json("Oracle JDBC", PLAIN_PASSWORD, "jdbc:oracle:thin:scott/§@«ora1»:1521:orcl"),
    in_json("libpq", LETTERS, "host=«pg3» dbname=«metrics» password=§ sslmode=«require»"),
    served("storage account", KEY, "DefaultEndpointsProtocol=https;AccountName=«photos»;AccountKey=§"),
    in_json("SQL create user", PASSWORD, "CREATE USER '«reader»'@'%' IDENTIFIED BY '§';"),
    uploaded("SQL alter role", LETTERS, "ALTER ROLE «analyst» WITH ENCRYPTED PASSWORD '§';"),
    in_json("SQL set password", WORDS, "SET PASSWORD FOR '«intern»'@'localhost' = PASSWORD('§');"),
    in_json("SQL update", LETTERS, "UPDATE «members» SET password = '§' WHERE id = 7"),
    uploaded("SQL insert", PASSWORD, "INSERT INTO staff (name, password) VALUES ('«Imogen»', '§');"),
    in_json("Redis CONFIG SET", LETTERS, "CONFIG SET requirepass §"),
    uploaded("Redis ACL", PLAIN_PASSWORD, "ACL SETUSER «metrics» on >§ +get\r\n"),
    in_json("YAML in JSON", LETTERS, "mqtt:\n  broker: «hub.local»\n  password: §\n"),
]
