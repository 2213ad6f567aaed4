"""Names in other languages. Nothing else marks the request: it saves settings, and names no account."""

from .kit import CODE, KEY, LETTERS, NAME, PASSWORD, Form, Placement, get, post

PASSWORD_NAMES = {
    "Spanish": "contraseña",
    "Spanish, no accent": "nueva_contrasena",
    "Portuguese": "senhaAtual",
    "Portuguese of Portugal": "palavra-passe",
    "French": "nouveauMotDePasse",
    "German": "Passwort",
    "German compound": "Zugangskennwort",
    "Italian": "parola_d_ordine",
    "Dutch": "wachtwoord",
    "Swedish, no accent": "losenord",
    "Danish": "adgangskode",
    "Norwegian": "passord",
    "Finnish": "salasana",
    "Polish": "hasło",
    "Czech": "nove_heslo",
    "Hungarian": "jelszó",
    "Romanian": "parolă",
    "Croatian": "lozinka",
    "Turkish": "şifre",
    "Greek": "κωδικός_πρόσβασης",
    "Russian": "пароль",
    "Russian in Latin letters": "parol",
    "Bulgarian": "парола",
    "Arabic": "كلمة_المرور",
    "Persian": "رمز_عبور",
    "Hebrew": "סיסמה",
    "Hindi": "पासवर्ड",
    "Bengali": "পাসওয়ার্ড",
    "Urdu": "پاس_ورڈ",
    "Tamil": "கடவுச்சொல்",
    "Thai": "รหัสผ่าน",
    "Vietnamese": "mật_khẩu",
    "Vietnamese, no accent": "matKhau",
    "Indonesian": "kata_sandi",
    "Malay": "kataLaluan",
    "Swahili": "nenosiri",
    "Chinese": "新密码",
    "Chinese, traditional": "密碼",
    "Chinese in pinyin": "mima",
    "Japanese": "パスワード",
    "Korean": "비밀번호",
}


def saved(name, secret, field, body=dict):
    return Placement(f"language: {name}", secret, post("/api/profile", body({field: "§", "color": "«turquoise»"})))


def served(name, secret, text, media_type=""):
    return Placement(f"language: {name}", secret, get("/welcome", text, media_type))


PLACEMENTS = [
    saved("Chinese one-time code", CODE, "验证码"),
    saved("Spanish one-time code", CODE, "codigo_verificacion", Form),
    saved("German one-time code", CODE, "Bestätigungscode"),
    saved("French recovery answer", NAME, "reponse_secrete", Form),
    saved("Portuguese key", KEY, "chave_secreta"),
    served("German INI", LETTERS, "[Datenbank]\nBenutzer=«lager»\nKennwort=§\n"),
    served("French page", PASSWORD, "<p>Identifiant : «camille»</p><p>Mot de passe : §</p>", "text/html"),
    served("Chinese text", PASSWORD, "用户名：«liwei»\n密码：§\n"),
    served("Russian response", LETTERS, {"город": "«Казань»", "пароль": "§"}),
]
for number, (language, field) in enumerate(PASSWORD_NAMES.items()):
    PLACEMENTS.append(saved(language, (PASSWORD, LETTERS)[number % 2], field, (dict, dict, Form)[number % 3]))
