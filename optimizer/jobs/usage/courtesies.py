"""Tells a message such as "thanks" or "ok", which asks for nothing, from a request.

Length cannot tell them apart, as "fix totals" is short too. So the usual words of many languages are listed, and a
message with any other word is a request.
"""

import re

from optimizer.base.words import all_words

_CLOSING = """
    thanks, thank you, thx, ty, cheers, no, nope, never mind, hi, hello, hey, bye, gracias, hola, merci, non, bonjour,
    danke, dankeschön, vielen dank, nein, hallo, grazie, ciao, obrigado, obrigada, valeu, não, bedankt, dank je, tack,
    takk, tak for det, kiitos, dzięki, dziękuję, děkuji, díky, köszönöm, mulțumesc, teşekkürler, teşekkür ederim,
    ευχαριστώ, спасибо, нет, привет, дякую, شكرا, ممنون, תודה, धन्यवाद, शुक्रिया, ধন্যবাদ, terima kasih, cảm ơn, asante,
    ขอบคุณ, 谢谢, 謝謝, 多谢, 感谢, 你好, ありがとう, どうも, こんにちは, 감사합니다, 고마워, 고맙습니다
"""
_AGREEING = """
    ok, okay, k, alright, all right, fine, good, great, nice, cool, perfect, awesome, got it, i see, looks good, lgtm,
    hm, hmm, vale, bien, genial, perfecto, d'accord, parfait, super, gut, alles klar, perfekt, va bene, perfetto,
    perfeito, beleza, prima, dobrze, tamam, ок, хорошо, отлично, понятно, добре, حسنا, تمام, בסדר, ठीक है, oke, โอเค,
    好, 好的, 明白, 了解, 收到, わかりました, 알겠습니다, 좋아요
"""
_BESIDE_THEM = """
    a lot, so much, very much, many, very, again, that's all, muchas, muy, beaucoup, très, sehr, schön, mille, muito,
    wel, большое, جزيلا, ครับ, ค่ะ, 你, 了, です, ございます, ございました
"""
_MOST_CHARS = 60
_QUESTION_AT_END = re.compile(r"[?\uff1f؟][^\n]*\Z")


def _spaced(text: str) -> str:
    return "".join(f"{word} " for word in all_words(text))


def _only(*lists: str) -> re.Pattern[str]:
    phrases = (re.escape(_spaced(phrase)) for each in lists for phrase in each.split(","))
    return re.compile(f"(?:{'|'.join(phrases)})*")


_COURTESY = _only(_CLOSING, _AGREEING, _BESIDE_THEM)
_AGREEMENT = _only(_AGREEING, _BESIDE_THEM)


def asks_for_nothing(message: str, earlier: tuple[str, str] | None) -> bool:
    """`earlier` is the exchange before it. An "ok" or a thumbs-up that answers a question takes up an offer."""
    if len(message) > _MOST_CHARS or not _COURTESY.fullmatch(words := _spaced(message)):
        return False
    return not (earlier and _QUESTION_AT_END.search(earlier[1]) and _AGREEMENT.fullmatch(words))
