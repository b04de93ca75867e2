//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// DI is the decoder, SI the index of the group's first step, AX a temporary.
// Each lane k has two registers: e, its last step, and mark, its group's mark.
#define LANES(DO) \
	DO(0, BX, R10); \
	DO(1, CX, R11); \
	DO(2, DX, R12); \
	DO(3, BP, R13); \
	DO(4, R8, R14); \
	DO(5, R9, R15)

#define STEPS(k, i) (decoder_lanes+k*lane__size+lane_steps+4*(i))(DI)(SI*4)
#define MARKS(k, i) (decoder_lanes+k*lane__size+lane_marks+4*(i))(DI)(SI*1)

#define RESUME(k, e, mark) \
	MOVL STEPS(k, -1), e; \
	MOVL MARKS(k, -1), mark

// BEGIN moves the mark past the whole bytes that the last group consumed, and
// leaves the odd bits where the first step will look for them.
#define BEGIN(k, e, mark) \
	MOVBLZX e, AX;         \
	SHRL    $3, AX;        \
	ADDL    AX, mark;      \
	MOVL    mark, MARKS(k, 0); \
	ANDL    $~0xf8, e;     \
	MOVL    e, STEPS(k, 0)

// STEP is table.step. The bits consumed so far come back from memory, where
// they have long arrived, because no register is left for them.
#define STEP(k, e, mark, last, i) \
	BEXTRQ e, (decoder_in+input_buf)(DI)(mark*1), AX; \
	SHRL   $24, e;                                    \
	LEAL   (AX)(e*8), AX;                             \
	MOVL   decoder_table(DI)(AX*4), e;                \
	ADDB   STEPS(k, last), e;                         \
	MOVL   e, STEPS(k, i)

#define STEP0(k, e, mark) STEP(k, e, mark, 0, 0)
#define STEP1(k, e, mark) STEP(k, e, mark, 0, 1)
#define STEP2(k, e, mark) STEP(k, e, mark, 1, 2)
#define STEP3(k, e, mark) STEP(k, e, mark, 2, 3)

// Past bit 64 BEXTR reads zeros: the steps are then wrong, but within the table.
#define CHECK(k, e, mark) \
	CMPB e, $64; \
	JHI  done

// func traceBMI(d *decoder, from, to int) int
// The frame is there to have BP saved.
TEXT ·traceBMI(SB), NOSPLIT, $8-32
	MOVQ d+0(FP), DI
	MOVQ from+8(FP), SI
	LANES(RESUME)
	PCALIGN $64

group:
	LANES(BEGIN)
	LANES(STEP0)
	LANES(STEP1)
	LANES(STEP2)
	LANES(STEP3)
	LANES(CHECK)
	ADDQ $const_groupSize, SI
	CMPQ SI, to+16(FP)
	JLT  group

done:
	MOVQ SI, ret+24(FP)
	RET
