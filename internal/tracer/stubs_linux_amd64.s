#include "go_asm.h"
#include "textflag.h"

// clockStubs never runs here. It is copied into each traced program's vDSO, and so follows the C
// calling convention and refers to nothing but itself and the data behind it.
TEXT ·clockStubs(SB), NOSPLIT|NOFRAME, $0-0
	// clock_gettime(DI clock, SI *timespec)
	CMPL  DI, $const_clocks
	JCC   askKernel
	LEAQ  ·clockStubs(SB), R8
	MOVL  DI, CX
	CMPB  const_slowAt(R8)(CX*1), $0
	JNE   askKernel
	PUSHQ DI
	PUSHQ SI
	PUSHQ SI // for alignment
	MOVQ  const_originalAt(R8), AX
	CALL  AX
	POPQ  SI
	POPQ  SI
	POPQ  DI
	JMP   addOffset

askKernel:
	MOVL $228, AX
	MOVL $const_mark, R9
	SYSCALL
	XORL R9, R9

addOffset:
	TESTL AX, AX
	JNE   gettimeDone
	CMPL  DI, $const_clocks
	JCC   gettimeDone
	LEAQ  ·clockStubs(SB), R8
	MOVL  DI, CX
	MOVQ  const_offsetsAt(R8)(CX*8), AX
	ADDQ  8(SI), AX
	XORL  DX, DX
	MOVL  $1000000000, CX
	DIVQ  CX
	ADDQ  AX, (SI)
	MOVQ  DX, 8(SI)
	XORL  AX, AX

gettimeDone:
	RET

	// gettimeofday(DI *timeval, SI *timezone)
	PCALIGN $128
	MOVL  $96, AX
	MOVL  $const_mark, R9
	SYSCALL
	XORL  R9, R9
	TESTQ AX, AX
	JNE   dayDone
	TESTQ DI, DI
	JEQ   dayDone
	LEAQ  ·clockStubs(SB), R8
	MOVQ  const_offsetsAt(R8), AX
	XORL  DX, DX
	MOVL  $1000, CX
	DIVQ  CX
	ADDQ  8(DI), AX
	XORL  DX, DX
	MOVL  $1000000, CX
	DIVQ  CX
	ADDQ  AX, (DI)
	MOVQ  DX, 8(DI)
	XORL  AX, AX

dayDone:
	RET

	// time(DI *seconds), with a timespec in the red zone
	PCALIGN $128
	MOVQ  DI, R10
	XORL  DI, DI
	LEAQ  -16(SP), SI
	MOVL  $228, AX
	MOVL  $const_mark, R9
	SYSCALL
	XORL  R9, R9
	LEAQ  ·clockStubs(SB), R8
	MOVQ  const_offsetsAt(R8), AX
	ADDQ  8(SI), AX
	XORL  DX, DX
	MOVL  $1000000000, CX
	DIVQ  CX
	ADDQ  (SI), AX
	TESTQ R10, R10
	JEQ   timeDone
	MOVQ  AX, (R10)

timeDone:
	RET
	PCALIGN $128
	RET

TEXT ·clockStubsCode(SB), NOSPLIT, $0-8
	LEAQ ·clockStubs(SB), AX
	MOVQ AX, ret+0(FP)
	RET
