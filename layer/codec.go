package layer

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/minio/minlz"

	"github.com/layerpatch/layerpatch/internal/rootpath"
	"github.com/layerpatch/layerpatch/internal/spool"
)

// A stored scan is its spool's blocks, then an index, then a footer:
//
//	index    varints and strings in the order of encodeIndex, as a MinLZ stream, which has checksums
//	footer   the index's length as stored and as decoded, four bytes each, little-endian
//
// The index names the layer and holds each block's checksum.
const (
	footerSize     = 8
	maxIndexSize   = maxHeaderBytes + (48+headSize)*maxEntries
	indexBlockSize = 64 << 10
)

type footer struct{ Stored, Decoded uint32 }

// writeIndex completes the spool's file.
func (s *scan) writeIndex() error {
	if s.spool.DiskErr != nil {
		return s.spool.DiskErr
	}
	file := s.spool.File
	packer := minlz.NewWriter(file, minlz.WriterLevel(minlz.LevelSuperFast), minlz.WriterConcurrency(1), minlz.WriterBlockSize(indexBlockSize), minlz.WriterCreateIndex(false))
	decoded, err := s.encodeIndex(packer)
	if err := cmp.Or(err, packer.Close()); err != nil {
		return err
	}
	end, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	return binary.Write(file, binary.LittleEndian, footer{uint32(end - s.spool.End), uint32(decoded)})
}

// encodeIndex writes an entry at a time, so that the names are never in memory twice.
func (s *scan) encodeIndex(w io.Writer) (size int, err error) {
	buf := appendString(nil, s.id.digest.String())
	buf = appendInts(buf, s.id.size, int64(len(s.entries)), int64(s.headerBytes), s.spool.Size)
	for _, b := range s.spool.Blocks {
		buf = appendInts(buf, int64(b.Length), int64(b.Sum))
	}
	buf = appendInts(appendString(buf, s.challenge.origin), int64(len(s.challenge.samples)))
	for _, sample := range s.challenge.samples {
		buf = appendString(appendInts(buf, sample.offset), string(sample.data))
	}
	numbers := map[*attrs]int{}
	for _, e := range s.entries {
		if _, err := w.Write(buf); err != nil {
			return 0, err
		}
		size += len(buf)
		buf = appendString(appendString(buf[:0], e.name), e.inline)
		number, known := numbers[e.attrs]
		if !known {
			number = len(numbers)
			numbers[e.attrs] = number
		}
		buf = appendInts(buf, int64(e.kind), e.size, e.kept, e.sec, int64(e.nsec), int64(number))
		if a := e.attrs; !known {
			buf = appendInts(buf, a.mode, int64(a.uid), int64(a.gid))
			buf = appendString(appendString(appendString(buf, a.uname), a.gname), a.records)
		}
	}
	_, err = w.Write(buf)
	return size + len(buf), err
}

// readScan reads the stored scan of a layer. The scan reads its content from file.
func readScan(file *os.File, id identity) (*scan, error) {
	end, err := file.Seek(-footerSize, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	var length footer
	if err := binary.Read(file, binary.LittleEndian, &length); err != nil {
		return nil, err
	}
	stored, decoded := int64(length.Stored), int64(length.Decoded)
	if stored > end || decoded > maxIndexSize {
		return nil, spool.ErrDamaged
	}
	var index strings.Builder
	index.Grow(int(decoded))
	unpacker := minlz.NewReader(io.NewSectionReader(file, end-stored, stored), minlz.ReaderMaxBlockSize(indexBlockSize))
	if n, err := io.Copy(&index, io.LimitReader(unpacker, decoded+1)); err != nil || n != decoded {
		return nil, errors.Join(spool.ErrDamaged, err)
	}
	s, err := decodeIndex(index.String(), id)
	if err != nil {
		return nil, err
	}
	s.spool.File = file
	return s, nil
}

func decodeIndex(index string, id identity) (*scan, error) {
	d := decoder{rest: index}
	if d.string() != id.digest.String() || d.int() != id.size {
		return nil, spool.ErrDamaged
	}
	s := &scan{id: id, spool: &spool.Spool{}}
	entries := make([]entry, d.upTo(min(maxEntries, int64(len(index)))))
	s.entries = make([]*entry, len(entries))
	s.headerBytes = int(d.upTo(maxHeaderBytes))
	s.spool.Size = d.upTo(int64(len(index)) * spool.BlockSize)
	s.spool.Blocks = make([]spool.Block, (s.spool.Size+spool.BlockSize-1)/spool.BlockSize)
	for i := range s.spool.Blocks {
		b := spool.Block{Offset: s.spool.End, Length: int(d.upTo(2 * spool.BlockSize)), Sum: uint32(d.int())}
		s.spool.Blocks[i] = b
		s.spool.End += int64(b.Length)
	}
	s.challenge = &challenge{origin: d.string(), samples: make([]sample, d.upTo(1+randomSamples))}
	for i := range s.challenge.samples {
		s.challenge.samples[i] = sample{d.upTo(id.size), []byte(d.string())}
	}
	var table []*attrs
	for i := range s.entries {
		e := entry{name: d.string(), inline: d.string(), kind: byte(d.int()), size: d.int(), kept: d.int(), sec: d.int(), nsec: int32(d.int())}
		number := int(d.upTo(int64(len(table))))
		if number == len(table) {
			table = append(table, &attrs{mode: d.int(), uid: int(d.int()), gid: int(d.int()), uname: d.string(), gname: d.string(), records: d.string()})
		}
		e.attrs = table[number]
		inSpool := e.kept == notKept || e.kept >= 0 && e.size <= s.spool.Size-e.kept
		if d.bad || e.size < 0 || !inSpool || !rootpath.Valid(e.name) {
			return nil, spool.ErrDamaged
		}
		entries[i], s.entries[i] = e, &entries[i]
	}
	if d.bad || d.rest != "" {
		return nil, spool.ErrDamaged
	}
	return s, nil
}

func appendInts(buf []byte, values ...int64) []byte {
	for _, v := range values {
		buf = binary.AppendVarint(buf, v)
	}
	return buf
}

func appendString(buf []byte, s string) []byte {
	return append(appendInts(buf, int64(len(s))), s...)
}

// A decoder reads what appendInts and appendString wrote. Its strings share
// the input's memory. After a fault it is bad, and returns zeros.
type decoder struct {
	rest string
	bad  bool
}

func (d *decoder) int() int64 {
	v, n := binary.Varint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if n <= 0 {
		*d = decoder{bad: true}
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) upTo(limit int64) int64 {
	if v := d.int(); 0 <= v && v <= limit {
		return v
	}
	*d = decoder{bad: true}
	return 0
}

func (d *decoder) string() string {
	n := d.int()
	if n < 0 || n > int64(len(d.rest)) {
		*d = decoder{bad: true}
		return ""
	}
	s := d.rest[:n]
	d.rest = d.rest[n:]
	return s
}
