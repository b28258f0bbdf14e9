/* The glyphs of two PSF 1 fonts, 8 pixels wide. Their first 128 are ASCII. */
#include "arch/x86/asm.h"

#define PSF_HEADER_SIZE 4

	.section .rodata
LABEL(font_8_rows)
	.incbin "VGA8.psf", PSF_HEADER_SIZE, 128 * 8
LABEL(font_16_rows)
	.incbin "VGA16.psf", PSF_HEADER_SIZE, 128 * 16
