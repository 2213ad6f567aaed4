"""Traffic in the shape that well-known products give it, written without sight of the masking code."""

import string

from .kit import (
    BASE62,
    CODE,
    HEX,
    HTML,
    KEY,
    LETTERS,
    NAME,
    PASSWORD,
    PLAIN_PASSWORD,
    SCRIPT,
    TOKEN,
    TWELVE_WORDS,
    WORDS,
    XML,
    Base64,
    Form,
    Multipart,
    Placement,
    characters,
    get,
    page,
    post,
)


def real(name, secret, *exchanges, **more):
    return Placement(f"real world: {name}", secret, *exchanges, **more)


FORMS = [
    real(
        "APEX page item",
        PASSWORD,
        page(
            "/ords/f?p=«4550»:1",
            '<form action="wwv_flow.accept" method="post"><input type="text" name="p_t01">'
            '<input type="password" name="p_t02" class="«apex-item-text»"></form>',
        ),
        post("/ords/wwv_flow.accept", Form(p_flow_id="4550", p_t01="«hrclerk»", p_t02="§", p_request="«P1_GO»")),
    ),
    real(
        "LuCI wireless key",
        LETTERS,
        page(
            "/cgi-bin/luci/admin/network/wireless",
            '<form method="post"><input type="text" name="cbid.wireless.radio0.ssid">'
            '<input type="password" class="«cbi-input-text»" name="cbid.wireless.radio0._wpa_key"></form>',
        ),
        post(
            "/cgi-bin/luci/admin/network/wireless",
            Multipart({"cbid.wireless.radio0.ssid": "«Upstairs»", "cbid.wireless.radio0._wpa_key": "§"}),
        ),
    ),
    real(
        "Angular form control",
        PASSWORD,
        page(
            "/vault/open", '<form><input formcontrolname="drawer"><input type="password" formcontrolname="mk"></form>'
        ),
        post("/api/vault/open", {"drawer": "«household»", "mk": "§"}),
    ),
]

LOGINS = [
    real(
        "Odoo call with the password in third place",
        PASSWORD,
        post(
            "/jsonrpc",
            {
                "jsonrpc": "2.0",
                "method": "call",
                "params": {"service": "common", "method": "login", "args": ["«erp_main»", "«bookkeeper»", "§"]},
                "id": 1,
            },
            {"jsonrpc": "2.0", "id": 1, "result": 7},
        ),
    ),
    real(
        "WordPress XML-RPC",
        PLAIN_PASSWORD,
        post(
            "/xmlrpc.php",
            '<?xml version="1.0"?><methodCall><methodName>«wp.getUsersBlogs»</methodName><params>'
            "<param><value><string>«columnist»</string></value></param>"
            "<param><value><string>§</string></value></param></params></methodCall>",
            send_type=XML,
        ),
    ),
    real(
        "Deluge login",
        LETTERS,
        post(
            "/json",
            {"method": "«auth.login»", "params": ["§"], "id": 12},
            {"result": True, "error": None, "id": 12},
            reply_headers={"Set-Cookie": "_session_id=5d1c0be27a9f43e8b6c1d07f2a48e9b3; Path=/json"},
        ),
    ),
    real(
        "Subsonic query",
        PLAIN_PASSWORD,
        get("/rest/ping.view?u=«listener»&p=§&v=«1.16.1»&c=«DSub»&f=json", {"subsonic-response": {"status": "ok"}}),
    ),
    real(
        "Okta passcode",
        PASSWORD,
        post("/idp/idx/challenge/answer", {"credentials": {"passcode": "§"}, "locale": "«en-GB»"}),
    ),
    real(
        "Synology second step",
        CODE,
        post("/webapi/entry.cgi", Form(api="«SYNO.API.Auth»", method="login", account="«archivist»", otp_code="§")),
    ),
    real(
        "Socket.IO login event",
        PASSWORD,
        get("/socket.io/?EIO=4&transport=«websocket»", status=101, messages=['421["login","«nightshift»","§"]']),
    ),
    real(
        "Cognito challenge",
        CODE,
        post(
            "/",
            {
                "ChallengeName": "«SOFTWARE_TOKEN_MFA»",
                "ChallengeResponses": {"USERNAME": "«fieldagent»", "SOFTWARE_TOKEN_MFA_CODE": "§"},
            },
            send_type="application/x-amz-json-1.1",
            headers={"X-Amz-Target": "AWSCognitoIdentityProviderService.RespondToAuthChallenge"},
        ),
    ),
    real(
        "Livewire update",
        PASSWORD,
        post(
            "/livewire/message/auth.login",
            {
                "updates": [
                    {"type": "«syncInput»", "payload": {"name": "form.password", "value": "§"}},
                    {"type": "«callMethod»", "payload": {"method": "authenticate", "params": []}},
                ]
            },
        ),
    ),
]

WRITE_TOKENS = [
    real(
        "Moodle session key",
        lambda rng: characters(rng, BASE62, 10),
        page("/my/", '<script>M.cfg = {"sesskey":"§","theme":"«boost»"};</script>'),
        post("/lib/ajax/service.php?sesskey=§&info=«core_course_set_favourite_courses»", [{"index": 0}]),
    ),
    real(
        "Discuz form hash",
        lambda rng: f"b7{characters(rng, HEX, 6)}",
        page(
            "/forum.php?mod=«viewthread»",
            '<form method="post" action="forum.php?mod=post"><input type="hidden" name="formhash" value="§">'
            '<textarea name="message"></textarea></form>',
        ),
        post("/forum.php?mod=post", Form(formhash="§", message="«Thanks for the guide»")),
    ),
    real(
        "WooCommerce AJAX nonce",
        TOKEN,
        page("/basket/", '<script>var wc_cart_params = {"apply_coupon_nonce":"§","currency":"«EUR»"};</script>'),
        post("/?wc-ajax=«apply_coupon»", Form(security="§", coupon_code="«SPRING15»")),
    ),
]

LABELS = [
    real(
        "wp-config.php",
        PASSWORD,
        get("/files/wp-config.php.bak", "<?php\ndefine( 'DB_NAME', '«blogdata»' );\ndefine( 'DB_PASSWORD', '§' );\n"),
    ),
    real(
        "Spring default value",
        PLAIN_PASSWORD,
        get(
            "/config/orders-prod.properties",
            "spring.datasource.username=«orders_rw»\nspring.datasource.password=${DB_PASS:§}\nserver.port=«8443»\n",
        ),
    ),
    real(
        "Spring Actuator",
        LETTERS,
        get(
            "/actuator/env",
            {
                "propertySources": [
                    {
                        "name": "«systemEnvironment»",
                        "properties": {"MAIL_PASSWORD": {"value": "§"}, "MAIL_HOST": {"value": "«relay.internal»"}},
                    }
                ]
            },
            "application/vnd.spring-boot.actuator.v3+json",
        ),
    ),
    real(
        "Docker inspect",
        PASSWORD,
        get(
            "/v1.43/containers/db/json",
            {"Config": {"Image": "«mariadb:11.2»", "Env": ["MARIADB_ROOT_PASSWORD=§", "TZ=«Europe/Lisbon»"]}},
        ),
    ),
    real(
        "Compose command list",
        PLAIN_PASSWORD,
        get(
            "/api/stacks/4/file",
            {
                "StackFileContent": "services:\n  cache:\n    image: «redis:7-alpine»\n"
                '    command: ["redis-server", "--requirepass", "§", "«--appendonly»", "yes"]\n'
            },
        ),
    ),
    real(
        "Kubernetes manifest",
        WORDS,
        get(
            "/raw/deploy.yaml",
            "env:\n  - name: KEYSTORE_PASSPHRASE\n    value: §\n  - name: LOG_FORMAT\n    value: «logfmt»\n",
            "application/yaml",
        ),
    ),
    real(
        "Hadoop property",
        PASSWORD,
        get(
            "/conf",
            "<configuration><property><name>javax.jdo.option.ConnectionPassword</name><value>§</value>"
            "<source>«hive-site.xml»</source></property><property><name>hive.execution.engine</name>"
            "<value>«spark»</value></property></configuration>",
            XML,
        ),
    ),
    real(
        "web.config connection string",
        PASSWORD,
        get(
            "/api/vfs/site/wwwroot/web.config",
            '<connectionStrings><add name="«Billing»" connectionString="Data Source=«sql04»;User ID=«billing_app»;'
            'Password=§;Encrypt=True" providerName="«System.Data.SqlClient»" /></connectionStrings>',
            XML,
        ),
    ),
    real(
        "Oracle JDBC URL",
        PLAIN_PASSWORD,
        post(
            "/api/datasources",
            {"title": "«Warehouse»", "url": "jdbc:oracle:thin:«reporter»/§@«ora2.internal»:1521/DWH"},
        ),
    ),
    real(
        "Go MySQL DSN",
        PASSWORD,
        get("/debug/vars", {"cmdline": ["«/srv/exporter»"], "source": "«metrics»:§@tcp(«db7.internal»:3306)/stats"}),
    ),
    real(
        "Jenkins console",
        PLAIN_PASSWORD,
        get(
            "/job/nightly/41/consoleText",
            "[Pipeline] sh\n+ mysqldump -h «db3.internal» -u «dumper» -p§ «inventory»\nFinished: «SUCCESS»\n",
        ),
    ),
    real(
        "phpMyAdmin query",
        PASSWORD,
        post(
            "/index.php?route=/import",
            Form(db="«crm_live»", sql_query="ALTER USER '«crm_app»'@'%' IDENTIFIED WITH mysql_native_password BY '§';"),
        ),
    ),
    real(
        "phpinfo table",
        LETTERS,
        page(
            "/info.php",
            '<table><tr><td class="e">$_ENV[\'SMTP_PASSWORD\']</td><td class="v">§ </td></tr>'
            '<tr><td class="e">$_ENV[\'APP_ENV\']</td><td class="v">«staging» </td></tr></table>',
        ),
    ),
    real(
        "Django debug page",
        PASSWORD,
        get(
            "/reports/",
            '<html><body><table class="vars"><tr><td>conn_params</td><td class="code"><pre>'
            "{&#x27;dbname&#x27;: &#x27;«ledger»&#x27;,\n &#x27;password&#x27;: &#x27;§&#x27;,\n"
            " &#x27;host&#x27;: &#x27;«pg1.internal»&#x27;}</pre></td></tr></table></body></html>",
            HTML,
            status=500,
        ),
    ),
    real(
        "Cisco running configuration",
        PLAIN_PASSWORD,
        get(
            "/api/devices/12/config",
            "hostname «edge-sw2»\n!\nusername «netops» privilege 15 password 0 §\n!\ninterface «Vlan20»\n",
        ),
    ),
    real(
        "TR-069 parameter",
        WORDS,
        post(
            "/cwmp",
            '<soap:Envelope xmlns:soap="http://schemas.xmlsoap.org/soap/envelope/"><soap:Body><ParameterList>'
            "<ParameterValueStruct><Name>Device.WiFi.SSID.1.SSID</Name><Value>«CornerCafe»</Value>"
            "</ParameterValueStruct><ParameterValueStruct><Name>Device.WiFi.AccessPoint.1.Security.KeyPassphrase</Name>"
            "<Value>§</Value></ParameterValueStruct></ParameterList></soap:Body></soap:Envelope>",
            send_type=XML,
        ),
    ),
    real(
        "SCIM patch",
        PASSWORD,
        post(
            "/scim/v2/Users/2819",
            {
                "Operations": [
                    {"op": "replace", "path": "password", "value": "§"},
                    {"op": "replace", "path": "title", "value": "«Tour Guide»"},
                ]
            },
            method="PATCH",
            send_type="application/scim+json",
        ),
    ),
    real(
        "Keycloak credential",
        LETTERS,
        post(
            "/admin/realms/«staff»/users",
            {"username": "«newstarter»", "credentials": [{"type": "password", "value": "§", "temporary": False}]},
        ),
    ),
    real(
        "GitLab masked variable",
        KEY,
        get(
            "/api/v4/projects/88/variables",
            [
                {"variable_type": "«env_var»", "key": "DEPLOY_TARGET", "value": "«canary»", "masked": False},
                {"variable_type": "env_var", "key": "REGISTRY_LOGIN", "value": "§", "masked": True},
            ],
        ),
    ),
    real(
        "Relay mutation",
        PASSWORD,
        post(
            "/graphql",
            {
                "query": "mutation «ChangeIt»($v0: String!, $v1: String) { passwordChange(newPassword: $v0, note: $v1) "
                "{ errors { field } } }",
                "variables": {"v0": "§", "v1": "«yearly rotation»"},
            },
        ),
    ),
    real(
        "camera stream in a script",
        PLAIN_PASSWORD,
        get(
            "/static/«wall.js»",
            'const cams=[{title:"«Loading dock»",src:"rtsp://«viewer»:§@10.0.4.21:554/«Streaming»/101"}];',
            SCRIPT,
        ),
    ),
    real(
        "Swagger UI curl sample",
        PASSWORD,
        page("/docs/start", "<pre>curl -u «integrator»:§ -H 'Accept: «text/csv»' https://api.test/v2/«exports»</pre>"),
    ),
    real(
        "Grafana data source",
        KEY,
        post(
            "/api/datasources/3",
            {
                "jsonData": {"httpHeaderName1": "«X-Scope-OrgID»", "httpMethod": "«POST»"},
                "secureJsonData": {"httpHeaderValue1": "§"},
            },
            method="PUT",
        ),
    ),
    real(
        "Docker registry header",
        PASSWORD,
        post(
            "/v1.43/images/create?fromImage=«team/api»",
            "",
            headers={"X-Registry-Config": Base64('{"registry.test":{"username":"builder","password":"§"}}')},
        ),
    ),
    real(
        "welcome mail in a mail catcher",
        PASSWORD,
        get(
            "/api/v1/message/latest",
            {
                "Subject": "«Welcome aboard»",
                "Text": "Hello,\r\n\r\nYour username is «trainee4» and your temporary password is §\r\n\r\n«Regards»",
            },
        ),
    ),
]

NAMES = [
    real("Turkish new password", PASSWORD, post("/hesap/guncelle", Form(txtYeniSifre="§", txtSehir="«Eskisehir»"))),
    real("Korean abbreviation", PLAIN_PASSWORD, post("/member/modify.do", Form(mberNm="«Jiwoo»", mberPw="§"))),
    real("Polish database password", LETTERS, get("/api/ustawienia", {"nazwaBazy": "«magazyn»", "hasloDoBazy": "§"})),
    real(
        "Okta recovery answer",
        NAME,
        post(
            "/api/v1/users/me/credentials",
            {"recovery_question": {"question": "«What was the name of your first pet?»", "answer": "§"}},
        ),
    ),
    real(
        "LND wallet",
        TWELVE_WORDS,
        post("/api/wallet/restore", {"alias": "«savings»", "cipher_seed_mnemonic": "§", "network": "«mainnet»"}),
    ),
    real(
        "Twilio text with a code",
        CODE,
        post("/2010-04-01/Messages.json", Form(From="«Parcelbox»", Body="«Your Parcelbox» verification code is: §")),
    ),
    real(
        "Telegram bot in a path",
        lambda rng: f"7{characters(rng, string.digits, 9)}:AA{characters(rng, BASE62, 33)}",
        post("/bot§/«sendMessage»", {"text": "«Backup finished»"}),
        by_format=True,
    ),
    real(
        "Mailchimp key in a note",
        lambda rng: f"{characters(rng, HEX, 32)}-us14",
        post("/api/notes", {"title": "«Newsletter setup»", "body": "«Paste this into the plugin» §"}),
        by_format=True,
    ),
    real(
        "Authorize.Net card code",
        "583",
        post(
            "/xml/v1/request.api",
            {"transactionType": "«authCaptureTransaction»", "amount": "«74.20»", "creditCard": {"cardCode": "§"}},
        ),
        beside="cardcode",
    ),
    real(
        "IBAN in a transfer's text",
        "NL91 ABNA 0417 1643 00",
        post("/api/tickets", {"subject": "«Refund for order 55120»", "text": "«Please pay it back to» §, thank you."}),
        by_format=True,
    ),
]

PLACEMENTS = [*FORMS, *LOGINS, *WRITE_TOKENS, *LABELS, *NAMES]
