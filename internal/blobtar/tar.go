package blobtar

import (
	"archive/tar"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"time"
)

const tarBlock = 512

// A Reader reads what archive/tar does. It parses the plainest headers itself, which are
// nearly all, since archive/tar would take half the time of a scan of many small files. Any
// other header, and any that is wrong, goes to archive/tar. A fuzz test compares the two.
type Reader struct {
	stream *stream
	end    int64       // of the current entry's content in the stream
	sparse *tar.Reader // from the first sparse file on, since only it knows where such a file ends
	header tar.Header
}

// Next returns the next header, which is valid until the next call. It ends in io.EOF.
func (t *Reader) Next() (*tar.Header, error) {
	if t.sparse != nil {
		return nextHeader(t.sparse)
	}
	s := t.stream
	if s.skipTo(t.end); s.pos < t.end {
		return nil, cutShort(s.err)
	}
	s.skipTo(t.end + -t.end&(tarBlock-1))

	h := &t.header
	if block := s.peek(); len(block) >= tarBlock && parsePlainHeader((*[tarBlock]byte)(block), h) {
		s.advance(tarBlock)
	} else {
		r := tar.NewReader(s)
		var err error
		if h, err = nextHeader(r); err != nil {
			return nil, err
		}
		if isSparse(h) {
			t.sparse = r
		}
	}
	switch t.end = s.pos; h.Typeflag {
	case tar.TypeLink, tar.TypeSymlink, tar.TypeChar, tar.TypeBlock, tar.TypeDir, tar.TypeFifo: // no content, whatever the size says
	default:
		t.end += min(h.Size, 1<<62)
	}
	return h, nil
}

// Read reads the current entry's content.
func (t *Reader) Read(p []byte) (int, error) {
	if t.sparse != nil {
		return t.sparse.Read(p)
	}
	if t.stream.pos == t.end {
		return 0, io.EOF
	}
	n, err := t.stream.Read(p[:min(int64(len(p)), t.end-t.stream.pos)])
	return n, cutShort(err)
}

func cutShort(err error) error {
	if err == io.EOF { //nolint:errorlint // an error that wraps io.EOF is a broken connection
		return io.ErrUnexpectedEOF
	}
	return err
}

func nextHeader(r *tar.Reader) (*tar.Header, error) {
	h, err := r.Next()
	if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // names are cleaned, and never reach a disk
		return nil, err
	}
	// The strings of a PAX header are parts of one buffer of up to 1 MiB, which any of them would keep alive.
	h.Name, h.Linkname, h.Uname, h.Gname = strings.Clone(h.Name), strings.Clone(h.Linkname), strings.Clone(h.Uname), strings.Clone(h.Gname)
	return h, nil
}

func isSparse(h *tar.Header) bool {
	for key := range h.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return h.Typeflag == tar.TypeGNUSparse
}

// parsePlainHeader fills h from a USTAR or GNU header of a file, directory or link that needs no
// extension, and reports whether the block is one. The offsets are those of POSIX's ustar format.
func parsePlainHeader(b *[tarBlock]byte, h *tar.Header) bool {
	switch h.Typeflag = b[156]; h.Typeflag {
	case tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeLink:
	default:
		return false
	}
	prefix := cString(b[345:500])
	isUSTAR := string(b[257:265]) == "ustar\x0000" && string(b[508:]) != "tar\x00" // with that ending it is star's format
	isGNU := string(b[257:265]) == "ustar  \x00" && b[345] == 0 && b[357] == 0     // with no access or change time
	ok := isUSTAR || isGNU
	number := func(field []byte) (n int64) {
		i := 0
		for ; i < len(field) && field[i]&^7 == '0'; i++ {
			n = n<<3 | int64(field[i]&7)
		}
		for _, c := range field[i:] {
			ok = ok && c&^' ' == 0
		}
		return n
	}
	h.Mode, h.Uid, h.Gid = number(b[100:108]), int(number(b[108:116])), int(number(b[116:124]))
	h.Size, h.ModTime = number(b[124:136]), time.Unix(number(b[136:148]), 0)
	h.Devmajor, h.Devminor = number(b[329:337]), number(b[337:345])
	if sum := number(b[148:156]); !ok || sum != sumOfBytes(b[:])-sumOfBytes(b[148:156])+8*' ' {
		return false
	}

	if len(prefix) == 0 {
		h.Name = string(cString(b[:100]))
	} else {
		h.Name = string(prefix) + "/" + string(cString(b[:100]))
	}
	h.Linkname = string(cString(b[157:257]))
	if uname, gname := cString(b[265:297]), cString(b[297:329]); h.Uname != string(uname) || h.Gname != string(gname) {
		h.Uname, h.Gname = string(uname), string(gname)
	}
	return true
}

func cString(field []byte) []byte {
	text, _, _ := bytes.Cut(field, []byte{0})
	return text
}

// sumOfBytes adds up at most a block, of a length that is a multiple of eight, in four lanes of 16 bits.
func sumOfBytes(b []byte) int64 {
	const evenBytes = 0x00ff00ff00ff00ff
	var lanes uint64
	for ; len(b) >= 8; b = b[8:] {
		word := binary.LittleEndian.Uint64(b)
		lanes += word&evenBytes + word>>8&evenBytes
	}
	return int64(lanes&0xffff + lanes>>16&0xffff + lanes>>32&0xffff + lanes>>48)
}
