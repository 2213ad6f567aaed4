"""The words by which a login, an account name and the ordinary fields beside them are known."""

import unicodedata
from functools import lru_cache
from itertools import filterfalse, pairwise

from capsift.redaction.lazy_regexes import regex

_MAX_TEXT_LENGTH = 200
# A word in camel case, an abbreviation in capitals, or a run of letters outside ASCII.
_WORD = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\x00-\x7f]+")

# Each is matched against up to three words joined, without accents: `iniciarsesion` matches `iniciar-sesión`.
_LOGIN_WORDS = """
    login logon signin signon authenticate authentication authn dologin userlogin checklogin securitycheck
    checkpassword verifypassword checkcredentials credentials
    otpverify verifyotp totpverify verifytotp mfaverify verifymfa faverify verifyfa smsverify verifysms
    anmelden anmeldung einloggen connexion seconnecter identification authentification authentifier
    iniciarsesion iniciosesion iniciodesesion ingresar ingreso acceso acceder entrar autenticar autenticacion
    iniciarsessao autenticacao acessar accedi accesso autenticazione inloggen aanmelden loggain inloggning logginn
    logind kirjaudu kirjautuminen zaloguj logowanie prihlaseni prihlasit prihlasenie prijava bejelentkezes belepes
    autentificare conectare giris girisyap oturumac masuk dangnhap denglu vhod vkhod voiti
    вход войти авторизация вхід увійти σύνδεση είσοδος 登录 登入 登陆 ログイン 로그인 دخول ورود התחברות
"""
# These often name a login, but also other things: a notebook's session, a token's renewal, a socket's first message.
_SESSION_WORDS = "auth session sessions token tokens connect authorize identify signup register unlock sesion sitzung"
# Anywhere in a path or a name, one of these makes it something other than a login, as in `login/options`.
_OTHER_ACTS = """
    logout logoff signout out options history log logs audit event events attempts settings config status methods
    providers page track analytics stats forgot discover lookup challenge begin callback list
"""
_ACCOUNT_WORDS = """
    u user username userid usr uname uid login loginname loginid logon email mail account acct identifier identity
    principal phone mobile msisdn nick nickname handle member
    benutzer benutzername nutzer kennung konto utilisateur identifiant courriel usuario correo cuenta utente
    nomeutente gebruiker gebruikersnaam anvandare anvandarnamn bruker brukernavn bruger brugernavn kayttaja
    kayttajatunnus tunnus uzytkownik uzivatel felhasznalo felhasznalonev utilizator kullanici kullaniciadi eposta
    pengguna taikhoan zhanghao yonghu yonghuming логин пользователь почта 用户名 账号 帐号 ユーザー名 아이디
"""
# The last word of a field that a login sends beside what the user typed.
_ORDINARY_WORDS = """
    action do op cmd command method operation operationname query jsonrpc type kind event msg mode step stage flow
    submit button btn commit remember rememberme me keep persist persistent stay trust
    lang language locale culture region country tz timezone zone offset theme currency
    id ids uuid guid client clientid app application version v ver build platform os device browser agent model screen
    fingerprint channel source origin referrer referer campaign medium provider connection strategy format
    next redirect return returnto back goto continue url uri path route target destination dest to from service page
    scope scopes audience resource realm domain tenant org organization organisation company workspace team project
    db database server host port site role group prompt display hint state nonce challenge captcha
    name firstname lastname title subject message comment text description label reason error status result
    time timestamp ts date expires ttl duration timeout width height utf encoding charset ip city address
    plan tier topic category list product item sku tag filter sort slug
    viewstate generator validation schemalocation encodingstyle understand xmlns
"""


def words_in(text: str) -> list[str]:
    """Return the words of a name or path, in lower case and without accents."""
    text = text[-_MAX_TEXT_LENGTH:]
    if not text.isascii():
        decomposed = unicodedata.normalize("NFKD", text.replace("\N{LATIN SMALL LETTER DOTLESS I}", "i"))
        text = "".join(filterfalse(unicodedata.combining, decomposed))
    return [word.lower() for word in _WORD.findall(text)]


def _word_set(words: str) -> frozenset[str]:
    return frozenset("".join(words_in(word)) for word in words.split())


_LOGIN = _word_set(_LOGIN_WORDS)
_SESSION = _word_set(_SESSION_WORDS)
_OTHER = _word_set(_OTHER_ACTS)
_ACCOUNT = _word_set(_ACCOUNT_WORDS)
_ORDINARY = _word_set(_ORDINARY_WORDS)
# These may follow a word for an account, as in `user_name` and `email_address`.
_AFTER_ACCOUNT = frozenset({"name", "id", "address", "number", "no"})


def _phrases(words: list[str]) -> set[str]:
    """Return each word, and each run of two or three joined."""
    phrases = set()
    for start in range(len(words)):
        for length in (1, 2, 3):
            phrases.add("".join(words[start : start + length]))
    return phrases


def _names_other_act(words: list[str]) -> bool:
    """True for `login/history` and `login/log`, but not for `log_in`, whose `log` is half of the word for a login."""
    return any(word in _OTHER and word + following not in _LOGIN for word, following in pairwise([*words, ""]))


@lru_cache(maxsize=4096)
def says_login(text: str) -> bool:
    """True if a path or an operation's name means logging in: `signIn` does, and `login/history` does not."""
    words = words_in(text)
    return not _names_other_act(words) and not _LOGIN.isdisjoint(_phrases(words))


@lru_cache(maxsize=4096)
def says_session(text: str) -> bool:
    """True if a path or an operation's name has a word that often goes with a login, such as `auth` or `token`."""
    words = words_in(text)
    return not _names_other_act(words) and not _SESSION.isdisjoint(_phrases(words))


@lru_cache(maxsize=4096)
def names_account(name: str) -> bool:
    """True for the name of a field that holds an account name, such as `username` or `email_address`."""
    words = words_in(name)
    if len(words) > 1 and words[-1] in _AFTER_ACCOUNT:
        words.pop()
    return bool(words) and (words[-1] in _ACCOUNT or "".join(words[-2:]) in _ACCOUNT)


@lru_cache(maxsize=4096)
def names_ordinary_field(name: str) -> bool:
    """True for the name of a field that a login sends beside the credentials, such as `locale` or `remember_me`."""
    words = words_in(name)
    if not words:
        return False
    return words[-1] in _ORDINARY or words[0] in ("remember", "utm") or "".join(words) in _ORDINARY


def says_logout(path_and_query: str) -> bool:
    """True for `/logout`, `/users/sign_out` or `?action=logoff`."""
    return not {"logout", "logoff", "signout", "out"}.isdisjoint(words_in(path_and_query))
