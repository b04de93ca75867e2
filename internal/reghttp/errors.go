package reghttp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/layerpatch/layerpatch/internal/descriptor"
	"github.com/layerpatch/layerpatch/internal/throttle"
)

// ErrDenied means that a registry refused the credentials, or the lack of them.
var ErrDenied = errors.New("access denied")

// A statusError is an answer other than the one hoped for. It holds neither
// the address nor the body, as both may carry signatures.
type statusError struct {
	host    string
	status  int
	foreign bool // the answer is not from the registry, but from a host that it redirected to, such as a CDN
	code    transport.ErrorCode
	message string
	// challenge is set for a 401 of the registry itself, which another grant may mend.
	challenge *transport.Challenge
}

func (e *statusError) Error() string {
	status := strings.TrimSpace(fmt.Sprintf("%d %s", e.status, http.StatusText(e.status)))
	if e.message == "" {
		return e.host + " answered " + status
	}
	return fmt.Sprintf("%s answered %s: %s", e.host, status, e.message)
}

func (e *statusError) refused() bool {
	return !e.foreign && (e.status == http.StatusUnauthorized || e.status == http.StatusForbidden)
}

// newStatusError keeps of a response's error what is safe to show.
func newStatusError(answer *transport.Error, foreign bool) *statusError {
	e := &statusError{host: answer.Request.URL.Host, status: answer.StatusCode, foreign: foreign}
	if len(answer.Errors) == 0 {
		return e
	}
	first := answer.Errors[0]
	e.code = first.Code
	if !foreign {
		e.message = scrub(cmp.Or(first.Message, string(first.Code)), secretsOf(answer.Request)...)
	}
	return e
}

// classify marks the answers that are worth another try.
func (e *statusError) classify(header http.Header) error {
	switch e.status {
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		if wait, _ := throttle.RetryAfter(header); wait > 0 {
			return transient(e, triesThrottled)
		}
		if window := throttle.SpentQuota(header); window > 0 {
			return fmt.Errorf("%w; the quota for %s is used up: log in, or run again later", e, window)
		}
		return transient(e, triesFlaky)
	case http.StatusNotFound, http.StatusNotImplemented, http.StatusInsufficientStorage:
		return e
	}
	if e.status >= http.StatusInternalServerError || e.status == http.StatusRequestTimeout {
		return transient(e, triesFlaky)
	}
	if e.foreign { // each CDN has its own status for an expired signature
		return transient(e, triesExpired)
	}
	return e
}

// hasStatus reports whether err is an answer with that status.
func hasStatus(err error, status int) bool { return statusOf(err) == status }

// statusOf returns the status of the answer that err stands for, or 0.
func statusOf(err error) int {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	return 0
}

// IsAnswer reports whether err is a server's answer, and not a failure to get one.
func IsAnswer(err error) bool { return statusOf(err) != 0 }

// IsRejection reports whether a registry has said no to what was asked, as with 400, 403
// or 415. Unlike after a network error or a 5xx, the same request will never work.
func IsRejection(err error) bool {
	status := statusOf(err)
	return status/100 == 4 && status != http.StatusRequestTimeout && status != http.StatusTooManyRequests || status == http.StatusNotImplemented
}

// isRefusal reports whether err is a 401 or 403 of the registry or its token server.
func isRefusal(err error) bool {
	e, ok := errors.AsType[*statusError](err)
	return ok && e.refused()
}

// IsIncomplete reports whether a registry has refused a manifest for lack of something that it refers to.
func IsIncomplete(err error) bool {
	e, ok := errors.AsType[*statusError](err)
	return ok && (e.code == transport.ManifestBlobUnknownErrorCode || e.code == transport.BlobUnknownErrorCode)
}

// about names the thing that err is about, and turns a 404 into descriptor.ErrNotFound.
func about(err error, what string) error {
	if hasStatus(err, http.StatusNotFound) {
		return fmt.Errorf("%s: %w", what, descriptor.ErrNotFound)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// networkError explains a failure to get an answer from host, and marks it as transient if it may be.
func networkError(host string, err error, everReached bool) error {
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return fmt.Errorf("%s: %w; name the authority that signed it as the CA file", host, err)
	}
	if isPlainHTTP(err) {
		return fmt.Errorf("%s speaks plain HTTP, which needs --insecure: %w", host, err)
	}
	op, ok := errors.AsType[*net.OpError](err)
	switch {
	case ok && op.Op == "remote error": // a TLS alert, such as for a missing client certificate
		return transient(fmt.Errorf("%s: %w", host, err), triesUnreachable)
	case ok && (op.Op == "dial" || op.Op == "proxyconnect") && !everReached:
		return transient(fmt.Errorf("cannot reach %s: %w", host, err), triesUnreachable)
	}
	return transient(fmt.Errorf("%s: %w", host, err), triesFlaky)
}

func isPlainHTTP(err error) bool { return errors.As(err, new(tls.RecordHeaderError)) }

// secretsOf returns what a server could echo of a request's credentials.
func secretsOf(req *http.Request) []string {
	_, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
	_, password, _ := req.BasicAuth()
	return []string{token, password}
}

var queryString = regexp.MustCompile(`\?[^\s"]+`)

// scrub makes a server's text one short line without secrets or query strings.
func scrub(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	text, _, _ = strings.Cut(text, "\n")
	return fmt.Sprintf("%.300s", queryString.ReplaceAllString(text, ""))
}
