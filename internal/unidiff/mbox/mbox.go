// Package mbox splits the output of "git format-patch" into its mails, and decodes them.
package mbox

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"mime/quotedprintable"
	"net/mail"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"
)

// A Message is one patch of a series. Text that is no mail is one message.
type Message struct {
	Subject string // without tags such as [PATCH 1/2]
	Of      int    // the 2 of that tag, or 0
	Body    string
	Offset  int // the number of lines before it in the user's file
}

var (
	mailboxLine = regexp.MustCompile(`(?m)^\x{feff}?From \S+ +\w{3} \w{3} .*\n`)
	numbering   = regexp.MustCompile(`\d+/(\d+)\]`)
	subjectTags = regexp.MustCompile(`^(\s*\[[^\]]*\])+`)
)

const maxMIMEDepth = 4

// Split returns the messages of a mailbox. The first is whatever comes before any "From " line.
func Split(text string) ([]Message, error) {
	var messages []Message
	start, offset := 0, 0
	for _, next := range append(mailboxLine.FindAllStringIndex(text, -1), []int{len(text), len(text)}) {
		m, err := readMessage(text[start:next[0]], offset)
		if err != nil {
			return nil, fmt.Errorf("line %d: the mail cannot be decoded: %w", offset+1, err)
		}
		messages = append(messages, m)
		offset += strings.Count(text[start:next[1]], "\n")
		start = next[1]
	}
	return messages, nil
}

func readMessage(text string, offset int) (Message, error) {
	m := Message{Body: text, Offset: offset}
	parsed, err := mail.ReadMessage(strings.NewReader(strings.TrimLeft(text, "\r\n")))
	if err != nil {
		return m, nil //nolint:nilerr // Most diffs are no mail.
	}
	m.Subject = parsed.Header.Get("Subject")
	if decoded, err := new(mime.WordDecoder).DecodeHeader(m.Subject); err == nil {
		m.Subject = decoded
	}
	if match := numbering.FindStringSubmatch(subjectTags.FindString(m.Subject)); match != nil {
		m.Of, _ = strconv.Atoi(match[1]) // one that is too large is as good as any
	}
	m.Subject = strings.TrimSpace(subjectTags.ReplaceAllString(m.Subject, ""))

	// A plain body stays with its headers, so that errors have the right lines.
	header := textproto.MIMEHeader(parsed.Header)
	if decoder(header, parsed.Body) == parsed.Body && boundary(header) == "" {
		return m, nil
	}
	var body strings.Builder
	err = decodeBody(&body, header, parsed.Body, 0)
	m.Body = body.String()
	return m, err
}

func decoder(header textproto.MIMEHeader, body io.Reader) io.Reader {
	switch strings.ToLower(header.Get("Content-Transfer-Encoding")) {
	case "quoted-printable":
		return quotedprintable.NewReader(body)
	case "base64":
		return base64.NewDecoder(base64.StdEncoding, body)
	}
	return body
}

func boundary(header textproto.MIMEHeader) string {
	_, params, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return params["boundary"]
}

// decodeBody writes out the text of each part in turn, since the patch may be
// the body or an attachment. The HTML twin of a text part is left out.
func decodeBody(out *strings.Builder, header textproto.MIMEHeader, body io.Reader, depth int) error {
	switch {
	case strings.HasPrefix(strings.ToLower(header.Get("Content-Type")), "text/html"):
		return nil
	case depth > maxMIMEDepth:
		return errors.New("its parts are nested too deeply")
	case boundary(header) == "":
		_, err := io.Copy(out, decoder(header, body))
		if !strings.HasSuffix(out.String(), "\n") {
			out.WriteByte('\n')
		}
		return err
	}
	for parts := multipart.NewReader(body, boundary(header)); ; {
		part, err := parts.NextRawPart()
		if err == io.EOF { //nolint:errorlint // A wrapped EOF means that the mail is cut short.
			return nil
		}
		if err == nil {
			err = decodeBody(out, part.Header, part, depth+1)
		}
		if err != nil {
			return err
		}
	}
}
