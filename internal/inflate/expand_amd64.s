//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// gather moves byte 2 of four entries to one dword, and byte 3 to the next.
DATA  gather<>+0(SB)/8, $0x0f0b07030e0a0602
GLOBL gather<>(SB), RODATA|NOPTR, $8

// unweave puts dwords back in order after unpacking within 128-bit halves.
DATA  unweave<>+0(SB)/8, $0x0703060205010400
GLOBL unweave<>(SB), RODATA|NOPTR, $8

// EVENTS appends to DX the indexes of the ones in the low byte of AX, and
// moves on by eight steps. X12 is the first step's index, in every word.
#define EVENTS \
	MOVBLZX AX, BX;             \
	SHRL    $8, AX;             \
	POPCNTL BX, R9;             \
	SHLL    $4, BX;             \
	VPADDW  (R8)(BX*1), X12, X0; \
	VMOVDQU X0, (DX);           \
	VPADDW  X11, X12, X12;      \
	LEAQ    (DX)(R9*2), DX

// func splitAVX2(s *scratch, l *lane, from, to int)
TEXT ·splitAVX2(SB), NOSPLIT, $0-32
	MOVQ         s+0(FP), DI
	MOVQ         l+8(FP), SI
	MOVQ         from+16(FP), CX
	MOVQ         to+24(FP), R10
	LEAQ         scratch_events(DI), DX
	LEAQ         ·setBits(SB), R8
	VPBROADCASTQ gather<>(SB), Y14
	VPMOVZXBD    unweave<>(SB), Y10
	VPCMPEQB     Y13, Y13, Y13             // byte 3 of the root state
	VMOVD        CX, X12
	VPBROADCASTW X12, X12
	MOVL         $8, AX
	VMOVD        AX, X11
	VPBROADCASTW X11, X11
	PCALIGN      $32

steps32:
	VMOVDQU     lane_steps+0(SI)(CX*4), Y0
	VMOVDQU     lane_steps+32(SI)(CX*4), Y1
	VMOVDQU     lane_steps+64(SI)(CX*4), Y2
	VMOVDQU     lane_steps+96(SI)(CX*4), Y3
	VPSHUFB     Y14, Y0, Y0
	VPSHUFB     Y14, Y1, Y1
	VPSHUFB     Y14, Y2, Y2
	VPSHUFB     Y14, Y3, Y3
	VPUNPCKLDQ  Y1, Y0, Y0
	VPUNPCKLDQ  Y3, Y2, Y2
	VPUNPCKHQDQ Y2, Y0, Y1
	VPUNPCKLQDQ Y2, Y0, Y0
	VPERMD      Y0, Y10, Y0                // the values
	VPERMD      Y1, Y10, Y1                // the next states
	VMOVDQU     Y0, scratch_values(DI)(CX*1)
	VPCMPEQB    Y13, Y1, Y1
	VPMOVMSKB   Y1, AX
	NOTL        AX
	EVENTS
	EVENTS
	EVENTS
	EVENTS
	ADDQ        $32, CX
	CMPQ        CX, R10
	JLT         steps32

	MOVW R10, (DX)
	VZEROUPPER
	RET

#define DEC    R8  // the decoder
#define LANE   R9
#define EVENT  R10 // the next of scratch.events
#define FROM   SI  // the first step not done
#define TO     R11
#define OUT    DI
#define FLOOR  R12
#define LIMIT  R13
#define BASES  R14 // distanceBases
#define EXTRAS R15 // distanceSymbols

#define VALUES(i, r) (decoder_scratch+scratch_values+i)(DEC)(r*1)
#define STEP(byte, r) (lane_steps+byte)(LANE)(r*4)

// COPY_REST finishes a copy of CX bytes from DX to OUT, of which some are done.
#define COPY_REST(copied, loop) \
	MOVL    $copied, AX;       \
loop:                          \
	VMOVDQU (DX)(AX*1), Y0;    \
	VMOVDQU 32(DX)(AX*1), Y1;  \
	VMOVDQU Y0, (OUT)(AX*1);   \
	VMOVDQU Y1, 32(OUT)(AX*1); \
	ADDL    $64, AX;           \
	CMPL    AX, CX;            \
	JCS     loop

// func expandAVX2(d *decoder, l *lane, from, to int) int
// The frame is there to have BP saved.
//
// Each turn copies the literals before an event, and the event's match. Copies
// are wider than needed, to spare branches; what follows overwrites the excess.
TEXT ·expandAVX2(SB), NOSPLIT, $8-40
	MOVQ d+0(FP), DEC
	MOVQ l+8(FP), LANE
	MOVQ from+16(FP), FROM
	MOVQ to+24(FP), TO
	LEAQ (decoder_scratch+scratch_events)(DEC), EVENT
	LEAQ ·distanceBases(SB), BASES
	LEAQ ·distanceSymbols(SB), EXTRAS
	MOVQ decoder_out(DEC), AX
	LEAQ chunk_buf(AX), OUT
	LEAQ const_chunkSize(OUT), LIMIT
	MOVQ chunk_floor(AX), FLOOR
	ADDQ OUT, FLOOR
	ADDQ chunk_end(AX), OUT
	PCALIGN $64

event:
	// BX becomes the event, and CX the count of literals before it.
	PREFETCHT0 512(OUT) // the last to hold this chunk was another core
	MOVWLZX (EVENT), BX
	ADDQ    $2, EVENT
	CMPQ    BX, TO
	CMOVQHI TO, BX
	MOVQ    BX, CX
	SUBQ    FROM, CX
	VMOVDQU VALUES(0, FROM), Y0
	VMOVDQU Y0, (OUT)
	VMOVDQU VALUES(32, FROM), Y1
	VMOVDQU Y1, 32(OUT)
	CMPQ    CX, $64
	JHI     manyLiterals

literalsDone:
	ADDQ CX, OUT
	MOVQ BX, FROM
	CMPQ BX, TO
	JEQ  done
	INCQ BX
	CMPB STEP(3, FROM), $(const_distanceOffset/const_stateAlign)
	JNE  detour
	CMPB STEP(3, BX), $(const_rootOffset/const_stateAlign)
	JNE  distanceDetour

distance:
	// Step FROM is a length and step BX a distance, whose extra bits are the
	// last that it consumed.
	MOVL    BX, AX
	SHRL    $2, AX
	MOVL    lane_marks(LANE)(AX*4), AX
	MOVBLZX STEP(0, BX), CX
	LEAL    (CX)(AX*8), AX
	MOVBLZX STEP(2, BX), DX
	MOVBLZX (EXTRAS)(DX*4), CX
	SUBL    CX, AX
	MOVL    AX, BP
	SHRL    $3, BP
	ANDL    $7, AX
	SHRXL   AX, (decoder_in+input_buf)(DEC)(BP*1), AX
	BZHIL   CX, AX, AX
	ADDL    (BASES)(DX*4), AX              // the distance
	MOVQ    OUT, DX
	SUBQ    AX, DX                         // the source
	CMPQ    DX, FLOOR
	JLT     done
	CMPQ    OUT, LIMIT
	JHI     done

	MOVBLZX STEP(2, FROM), CX
	ADDL    $3, CX                         // the length
	LEAQ    1(BX), FROM
	CMPL    AX, CX
	JCS     overlap
	VMOVDQU (DX), Y0
	VMOVDQU Y0, (OUT)
	CMPL    CX, $32
	JHI     longMatch
	ADDQ    CX, OUT
	JMP     event

longMatch:
	COPY_REST(32, longMatchLoop)
	ADDQ CX, OUT
	JMP  event

manyLiterals:
	LEAQ VALUES(0, FROM), DX
	COPY_REST(64, manyLiteralsLoop)
	JMP  literalsDone

detour:
	// A step into a subtable stands for nothing.
	MOVQ BX, FROM
	JMP  event

distanceDetour:
	// The step into a distance's subtable is an event too: pass over both.
	INCQ BX
	ADDQ $2, EVENT
	JMP  distance

overlap:
	// The match repeats the last AX bytes. CX becomes its end.
	ADDQ OUT, CX
	CMPL AX, $1
	JEQ  run

widen:
	// Each copy doubles the repeated part, until it is as wide as a register.
	CMPL    AX, $32
	JCC     repeat
	VMOVDQU (DX), Y0
	VMOVDQU Y0, (OUT)
	ADDQ    AX, OUT
	ADDL    AX, AX
	CMPQ    OUT, CX
	JCS     widen
	JMP     overlapDone

repeat:
	VMOVDQU (DX), Y0
	VMOVDQU Y0, (OUT)
	ADDQ    $32, DX
	ADDQ    $32, OUT
	CMPQ    OUT, CX
	JCS     repeat
	JMP     overlapDone

run:
	VPBROADCASTB (DX), Y0

runLoop:
	VMOVDQU Y0, (OUT)
	VMOVDQU Y0, 32(OUT)
	ADDQ    $64, OUT
	CMPQ    OUT, CX
	JCS     runLoop

overlapDone:
	MOVQ CX, OUT
	JMP  event

done:
	MOVQ decoder_out(DEC), AX
	SUBQ AX, OUT
	SUBQ $chunk_buf, OUT
	MOVQ OUT, chunk_end(AX)
	MOVQ FROM, ret+32(FP)
	VZEROUPPER
	RET
