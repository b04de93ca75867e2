package layer

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"

	"github.com/klauspost/compress/s2"

	"github.com/layerpatch/layerpatch/internal/rootpath"
)

// A stored scan is its spool's blocks, then an index, then a footer:
//
//	index    compressed varints and strings, in the order of encodeIndex
//	footer   the index's length and CRC-32, four bytes each, little-endian
//
// The index names the layer and holds each block's checksum.
const (
	footerSize   = 8
	maxIndexSize = maxHeaderBytes + 48*maxEntries
)

// writeIndex completes the spool's file.
func (s *scan) writeIndex() error {
	if s.spool.diskErr != nil {
		return s.spool.diskErr
	}
	packed := s2.Encode(nil, s.encodeIndex())
	length, sum := uint32(len(packed)), crc32.ChecksumIEEE(packed)
	packed = binary.LittleEndian.AppendUint32(packed, length)
	_, err := s.spool.file.Write(binary.LittleEndian.AppendUint32(packed, sum))
	return err
}

func (s *scan) encodeIndex() []byte {
	buf := make([]byte, 0, s.headerBytes+20*len(s.entries)+8*len(s.spool.blocks)+128)
	buf = appendString(buf, s.id.digest.String())
	buf = appendInts(buf, s.id.size, int64(len(s.entries)), int64(s.headerBytes), s.spool.size)
	for _, b := range s.spool.blocks {
		buf = appendInts(buf, int64(b.length), int64(b.sum))
	}
	numbers := map[*attrs]int{}
	for i := range s.entries {
		e := &s.entries[i]
		buf = appendString(appendString(buf, e.name), e.link)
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
	return buf
}

// readScan reads the stored scan of a layer. The scan reads its content from file.
func readScan(file *os.File, id identity) (*scan, error) {
	end, err := file.Seek(-footerSize, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	var footer struct{ Length, Sum uint32 }
	if err := binary.Read(file, binary.LittleEndian, &footer); err != nil {
		return nil, err
	}
	if int64(footer.Length) > min(end, maxIndexSize) {
		return nil, errDamaged
	}
	packed := make([]byte, footer.Length)
	if _, err := file.ReadAt(packed, end-int64(len(packed))); err != nil {
		return nil, err
	}
	index, err := unpack(nil, packed, footer.Sum, 0, maxIndexSize)
	if err != nil {
		return nil, errors.Join(errDamaged, err)
	}
	s, err := decodeIndex(string(index), id)
	if err != nil {
		return nil, err
	}
	s.spool.file = file
	return s, nil
}

func decodeIndex(index string, id identity) (*scan, error) {
	d := decoder{rest: index}
	if d.string() != id.digest.String() || d.int() != id.size {
		return nil, errDamaged
	}
	s := &scan{id: id, spool: &spool{}}
	s.entries = make([]entry, d.upTo(min(maxEntries, int64(len(index)))))
	s.headerBytes = int(d.upTo(maxHeaderBytes))
	s.spool.size = d.upTo(int64(len(index)) * blockSize)
	s.spool.blocks = make([]block, (s.spool.size+blockSize-1)/blockSize)
	for i := range s.spool.blocks {
		b := block{offset: s.spool.end, length: int(d.upTo(2 * blockSize)), sum: uint32(d.int())}
		s.spool.blocks[i] = b
		s.spool.end += int64(b.length)
	}
	var table []*attrs
	for i := range s.entries {
		e := entry{name: d.string(), link: d.string(), kind: byte(d.int()), size: d.int(), kept: d.int(), sec: d.int(), nsec: int32(d.int())}
		number := int(d.upTo(int64(len(table))))
		if number == len(table) {
			table = append(table, &attrs{mode: d.int(), uid: int(d.int()), gid: int(d.int()), uname: d.string(), gname: d.string(), records: d.string()})
		}
		e.attrs = table[number]
		inSpool := e.kept == notKept || e.kept >= 0 && e.size <= s.spool.size-e.kept
		if d.bad || e.size < 0 || !inSpool || !rootpath.Valid(e.name) {
			return nil, errDamaged
		}
		s.entries[i] = e
	}
	if d.bad || d.rest != "" {
		return nil, errDamaged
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
