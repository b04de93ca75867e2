package pytoken

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"
)

const bom = "\xef\xbb\xbf"

var (
	// By PEP 263 the cookie is on line 1, or on line 2 below a line with no code.
	cookie = regexp.MustCompile(`^(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n|\r|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)`)

	// Python's names for codecs, in lower case and without punctuation.
	utf8Names     = regexp.MustCompile(`^(utf8.*|utf|u8|cp65001)$`)
	shiftJISNames = regexp.MustCompile(`^((cs)?s(hift)?jis.*|(cp|ms|windows)?932|mskanji|windows31j)$`)
	twoByteNames  = regexp.MustCompile(`^(gbk|gb18030.*|(cs)?big5.*|hkscs|uhc|johab|(cp|ms)?(936|949|950|1361))$`)
	statefulNames = regexp.MustCompile(`^((cs)?iso2022.*|hz.*|utf(7|16|32).*|u(7|16|32)|.*unicodeescape)$`)
	punctuation   = strings.NewReplacer("-", "", "_", "", ".", "")
)

// scannable returns bytes of the same length as src in which every ASCII byte
// stands for itself, and whether they are UTF-8.
func scannable(src []byte) (text []byte, isUTF8 bool, err error) {
	if i := bytes.IndexByte(src, 0); i >= 0 {
		return nil, false, errorAt(src, i, "null byte")
	}
	name := "utf8"
	if m := cookie.FindSubmatch(bytes.TrimPrefix(src, []byte(bom))); m != nil {
		name = punctuation.Replace(strings.ToLower(string(m[1])))
	}
	switch {
	case utf8Names.MatchString(name):
		return src, true, checkUTF8(src)
	case bytes.HasPrefix(src, []byte(bom)):
		return nil, false, errorAt(src, 0, "a UTF-8 byte order mark, but the encoding %s", name)
	case statefulNames.MatchString(name):
		return nil, false, errorAt(src, 0, "the encoding %s is not supported", name)
	case shiftJISNames.MatchString(name):
		return hideTrailBytes(src, func(c byte) bool { return c > 0x80 && c < 0xa0 || c >= 0xe0 && c < 0xfd }), false, nil
	case twoByteNames.MatchString(name):
		return hideTrailBytes(src, func(c byte) bool { return c > 0x80 }), false, nil
	}
	return src, false, nil
}

func checkUTF8(src []byte) error {
	if utf8.Valid(src) {
		return nil
	}
	for i := 0; ; {
		r, size := utf8.DecodeRune(src[i:])
		if r == utf8.RuneError && size == 1 {
			return errorAt(src, i, "byte %#x is not UTF-8, and no other encoding is declared", src[i])
		}
		i += size
	}
}

// hideTrailBytes is for the East Asian encodings in which the second byte of a
// character can look like a backslash or a bracket.
func hideTrailBytes(src []byte, isLead func(byte) bool) []byte {
	text := bytes.Clone(src)
	for i := 0; i+1 < len(text); i++ {
		if isLead(text[i]) && text[i+1] >= '0' {
			i++
			text[i] |= 0x80
		}
	}
	return text
}
