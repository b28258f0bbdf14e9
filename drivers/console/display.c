#include "drivers/console/display.h"

#include "arch/x86/bus.h"
#include "arch/x86/paging.h"
#include "kernel/log.h"

#define VGA_TEXT 0xb8000
#define VGA_INDEX_PORT 0x3d4
#define VGA_CURSOR_REGISTER 0x0a
#define VGA_CURSOR_OFF 0x20
#define GLYPH_WIDTH 8
#define GLYPH_HEIGHT 16
#define SIDE_MAX 16384

static struct display display;
static uint8_t *memory;
static unsigned scale, pixel_size;
/* As in VGA text mode: the character, the foreground and the background. */
static uint16_t cells[DISPLAY_ROWS][DISPLAY_COLUMNS];

static bool open_text(void)
{
	outb(VGA_INDEX_PORT, VGA_CURSOR_REGISTER);
	if (inb(VGA_INDEX_PORT) != VGA_CURSOR_REGISTER)
		return false;
	outb(VGA_INDEX_PORT + 1, VGA_CURSOR_OFF);
	memory = paging_map(VGA_TEXT, sizeof(cells), MAP_DEVICE);
	for (size_t at = 0; at < sizeof(cells); at += sizeof(**cells))
		mmio_write16((uintptr_t)memory + at, 0);
	return true;
}

static bool is_usable(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(display.channels); i++)
		if (display.channels[i].shift + display.channels[i].bits > display.depth)
			return false;
	return scale && display.address && pixel_size >= 2 && pixel_size <= 4 &&
	       display.width <= SIDE_MAX && display.height <= SIDE_MAX &&
	       display.pitch >= display.width * pixel_size && display.pitch <= SIDE_MAX * 4;
}

static bool open_pixels(void)
{
	unsigned width = DISPLAY_COLUMNS * GLYPH_WIDTH, height = DISPLAY_ROWS * GLYPH_HEIGHT;
	size_t size = (size_t)display.pitch * display.height;

	scale = MIN(display.width / width, display.height / height);
	pixel_size = (display.depth + 7) / 8;
	memory = is_usable() ? paging_map(display.address, size, MAP_FRAMEBUFFER) : NULL;
	if (!memory) {
		log_warning("screen-unusable", "cannot draw on %ux%u pixels of %u bits at 0x%lx",
			    display.width, display.height, display.depth, display.address);
		return false;
	}
	memset(memory, 0, size);
	memory += (display.height - height * scale) / 2 * display.pitch +
		  (display.width - width * scale) / 2 * pixel_size;
	return true;
}

bool display_open(const struct display *wanted)
{
	display = *wanted;
	memset(cells, 0, sizeof(cells));
	if (display.kind != DISPLAY_NONE &&
	    !(display.kind == DISPLAY_TEXT ? open_text() : open_pixels()))
		display.kind = DISPLAY_NONE;
	return display.kind != DISPLAY_NONE;
}

const char *display_name(void)
{
	static const char *const names[] = {"none", "text", "framebuffer"};

	return names[display.kind];
}

/* In thirds of full brightness: a channel's bit gives two and the intensity bit one. */
static uint32_t pixel_of(enum colour colour)
{
	uint32_t pixel = 0;

	for (unsigned i = 0; i < ARRAY_SIZE(display.channels); i++) {
		unsigned thirds = 2 * (colour >> (2 - i) & 1) + (colour >> 3);

		if (colour == COLOUR_BROWN && i == 1)
			thirds = 1;
		pixel |= LOW_BITS(display.channels[i].bits) * thirds / 3
			 << display.channels[i].shift;
	}
	return pixel;
}

static void put_pixel(uint8_t *at, uint32_t pixel)
{
	if (pixel_size == 4) {
		memcpy(at, &pixel, 4);
		return;
	}
	for (unsigned i = 0; i < pixel_size; i++)
		at[i] = pixel >> 8 * i;
}

static void draw_glyph(uint8_t *corner, char character, const uint32_t pixels[2])
{
	for (unsigned y = 0; y < GLYPH_HEIGHT * scale; y++) {
		uint8_t *at = corner + y * display.pitch;
		unsigned bits = character == DISPLAY_BLOCK
					? UINT8_MAX
					: font_16_rows[character & 0x7f][y / scale];

		for (unsigned x = GLYPH_WIDTH; x--;)
			for (unsigned copy = 0; copy < scale; copy++, at += pixel_size)
				put_pixel(at, pixels[bits >> x & 1]);
	}
}

void display_put(unsigned row, unsigned column, char character, enum colour foreground,
		 enum colour background)
{
	uint16_t cell = background << 12;

	if (character != ' ')
		cell |= foreground << 8 | (uint8_t)character;
	if (cells[row][column] == cell)
		return;
	cells[row][column] = cell;
	if (display.kind == DISPLAY_TEXT) {
		mmio_write16((uintptr_t)memory + (row * DISPLAY_COLUMNS + column) * sizeof(cell),
			     cell);
		return;
	}
	draw_glyph(memory + scale * (row * GLYPH_HEIGHT * display.pitch +
				     column * GLYPH_WIDTH * pixel_size),
		   character, (uint32_t[]){pixel_of(background), pixel_of(foreground)});
	bus_fence();
}
