"""What a column's name says about it, where its cells cannot: 35233 may be a postcode or a salary."""

import re
from functools import lru_cache

_CONTACT = "e ?mail|phone|telephone|tel|fax|ssn|passport|iban"
_PEOPLE = (
    "customer|cust|client|patient|employee|emp|staff|person|user|member|student|subject|participant|respondent"
    "|guest|passenger|driver|owner|contact|applicant|donor|voter|resident|tenant|borrower|buyer|holder|cardholder"
)
_NUMBER = "id|no|nr|num|number|key|ref"
_CODE = re.compile(
    rf"\b(id|code|zip|zipcode|postcode|postal|plz|sku|isbn|ean|upc|gtin|fips|npi|{_CONTACT}|({_PEOPLE})id)$"
    rf"|\b({_CONTACT}|{_PEOPLE}|account|card|invoice|serial) (no|nr|number)$|(번호|코드)$"
)
_THINGS = f"{_PEOPLE}|row|record|object|order|invoice|account|policy|product|item|part|store|serial"
# Only after these do a word's last letters count, since "paid" and "casino" are no codes.
_PERHAPS_CODE = re.compile(rf"\b({_NUMBER}|mobile|account|invoice|([cepsu]|[gu]u)id|({_THINGS})({_NUMBER}))$|code$")
_ROW_NUMBER = re.compile("unnamed|index level|[순연]번")
_PERSONAL = re.compile(
    rf"\b({_CONTACT}|mobile|address|username|surname|login|(first|last|full|given|family|middle|maiden|nick) ?name)"
    rf"( ({_NUMBER}|address|line))?$|\b({_PEOPLE}) ?({_NUMBER}|name|code)$|\b(account|card|licen[cs]e) ({_NUMBER})$"
    r"|^(name|mrn)$|이름|성명|전화|주민|이메일|주소"
)
_PERSON = re.compile(f"{_PEOPLE}")
_DATE = re.compile(r"date|\b(day|dt|dob|born|birth|birthday|datum|fecha|ymd|yyyymmdd|start|end|at|on)\b|일자|날짜|일$")
_SURE_DATE = re.compile(
    r"\b(date|dt|dob|born|birthdate|birthday|datetime|timestamp|datum|fecha)\b|\b(at|on)$|^day$|일자|날짜"
)
_NOTE = re.compile(r"\b(comment|note|footnote|remark|memo|instruction)s?$|비고|메모")
_REMARK = re.compile(rf"\b(description|message|feedback|review|reason)s?$|{_NOTE.pattern}")
_PAST = re.compile(r"birth|\b(dob|born)\b|생년")
_FUTURE = re.compile(r"expir|matur|\b(due|until|deadline|renewal)\b")


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    """The words of a name in lower case, without digits: "customer id" for CustomerID or customer_id_2."""
    parted = re.sub("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return " ".join(re.findall(r"[^\W\d_]+", parted.lower()))


def names_code(name: str) -> bool:
    """Whether whole numbers under this name are codes, whatever they look like."""
    return _CODE.search(words_of(name)) is not None


def may_name_code(name: str) -> bool:
    """Whether they are codes if they also look like codes. A "week number" is not, and a "policy number" is."""
    return names_code(name) or names_row_number(name) or _PERHAPS_CODE.search(words_of(name)) is not None


def names_row_number(name: str) -> bool:
    """Whether this is what a program calls the row numbers that it saves."""
    return _ROW_NUMBER.fullmatch(words_of(name)) is not None


def names_personal_detail(name: str) -> bool:
    return _PERSONAL.search(words_of(name)) is not None


def names_anything(name: str) -> bool:
    """A plain "name", which people have, and pizzas too."""
    return words_of(name) in ("name", "이름")


def names_person(name: str) -> bool:
    """Such as "customer", whose cells may name people, or only kinds of people."""
    return _PERSON.fullmatch(words_of(name)) is not None


def names_remark(name: str) -> bool:
    """Whether the cells say something about their row, and do not name it."""
    return _REMARK.search(words_of(name)) is not None


def names_note(name: str) -> bool:
    """Such as "notes", in which people write what they like, or nothing. A description may be due in every row."""
    return _NOTE.search(words_of(name)) is not None


def names_date(name: str) -> bool:
    return _SURE_DATE.search(words_of(name)) is not None


def may_name_date(name: str) -> bool:
    return names_date(name) or _DATE.search(words_of(name)) is not None


def names_past(name: str) -> bool:
    return _PAST.search(words_of(name)) is not None


def names_future(name: str) -> bool:
    return _FUTURE.search(words_of(name)) is not None
