#include "drivers/console/screen.h"

#define ROW_TITLE 0
#define ROW_MACHINE 1
#define ROW_PROGRESS 2
#define ROW_LATEST 3
#define ROW_FINDINGS 4
#define FINDING_ROWS 11
#define ROW_NOTICE (ROW_FINDINGS + FINDING_ROWS)
#define ROW_BANNER (ROW_NOTICE + 1)
#define BANNER_GLYPH_SIZE 8
#define BAR_WIDTH 30

/* When the rows run out, a weightier finding takes the place of a lighter one. */
enum weight {
	WEIGHT_NONE,
	WEIGHT_REMARK,
	WEIGHT_DETAIL,
	WEIGHT_FAILURE,
	WEIGHT_FATAL
};

static struct row {
	char text[DISPLAY_COLUMNS + 1];
	bool changed;
	enum colour colour;
	enum weight weight;
} rows[ROW_BANNER];

static bool is_present, has_cut_findings;
static uint64_t planned, passed, failed, skipped;
static unsigned finding_rows;
/* Bits by kind of finding: a check that fails on every counter shows only the first. */
static unsigned details_shown;
static const char *notice = "", *banner;
static enum colour banner_colour;

void screen_open(const struct display *display)
{
	is_present = display_open(display);
}

static void set_row(unsigned index, enum colour colour, struct span text)
{
	struct row *row = &rows[index];

	memset(row->text, ' ', DISPLAY_COLUMNS);
	memcpy(row->text, text.start, MIN(text.length, DISPLAY_COLUMNS));
	row->colour = colour;
	row->changed = true;
}

#define PRINT_ROW(index, colour, ...)                                                          \
	do {                                                                                   \
		char text_[DISPLAY_COLUMNS + 1];                                               \
		set_row(index, colour,                                                         \
			(struct span){text_, text_format(text_, sizeof(text_), __VA_ARGS__)}); \
	} while (0)

static void show_notice(void)
{
	PRINT_ROW(ROW_NOTICE, COLOUR_YELLOW, "%s%s", has_cut_findings ? "The log has more. " : "",
		  notice);
}

static bool make_room(enum weight weight)
{
	struct row *findings = &rows[ROW_FINDINGS];
	unsigned lightest = 0;

	if (finding_rows < FINDING_ROWS)
		return true;
	if (!has_cut_findings) {
		has_cut_findings = true;
		show_notice();
	}
	for (unsigned i = 0; i < FINDING_ROWS; i++)
		if (findings[i].weight <= findings[lightest].weight)
			lightest = i;
	if (findings[lightest].weight >= weight)
		return false;
	for (finding_rows--; lightest < finding_rows; lightest++) {
		findings[lightest] = findings[lightest + 1];
		findings[lightest].changed = true;
	}
	return true;
}

/* Breaks after a space, unless that would waste much of the row. */
static size_t first_row_of(struct span text)
{
	if (text.length <= DISPLAY_COLUMNS)
		return text.length;
	for (size_t length = DISPLAY_COLUMNS; length > DISPLAY_COLUMNS * 3 / 4; length--)
		if (text.start[length - 1] == ' ')
			return length;
	return DISPLAY_COLUMNS;
}

static void add_finding(enum weight weight, unsigned most_rows, struct span text)
{
	for (; most_rows-- && text.length && make_room(weight); finding_rows++) {
		size_t length = first_row_of(text);

		set_row(ROW_FINDINGS + finding_rows,
			weight == WEIGHT_REMARK ? COLOUR_YELLOW : COLOUR_LIGHT_RED,
			(struct span){text.start, length});
		rows[ROW_FINDINGS + finding_rows].weight = weight;
		text = (struct span){text.start + length, text.length - length};
	}
}

static bool take_prefix(struct span *text, const char *prefix)
{
	size_t length = strlen(prefix);

	if (text->length < length || memcmp(text->start, prefix, length) != 0)
		return false;
	*text = (struct span){text->start + length, text->length - length};
	return true;
}

static struct span after(struct span text, const char *marker)
{
	while (text.length && !take_prefix(&text, marker))
		text = (struct span){text.start + 1, text.length - 1};
	return text;
}

static struct span quoted_value(struct span fields, const char *key)
{
	fields = after(after(fields, key), "\"");
	return span_split(&fields, '"');
}

static void take_finding(struct span kind, struct span fields)
{
	static const struct {
		const char *kind;
		enum weight weight;
		unsigned rows;
		bool checks_cause_it;
	} findings[] = {
		{"warning", WEIGHT_REMARK, 2},
		{"nmi-unclaimed", WEIGHT_REMARK, 1, true},
		{"nmi-external", WEIGHT_REMARK, 1},
		{"stalled", WEIGHT_REMARK, 1, true},
		{"tick-late", WEIGHT_REMARK, 1, true},
		{"tick-missing", WEIGHT_DETAIL, 1},
		{"failure", WEIGHT_DETAIL, 2},
		{"hint", WEIGHT_DETAIL, 2},
		{"error", WEIGHT_FATAL, 5},
		{"panic", WEIGHT_FATAL, 2},
		{"backtrace", WEIGHT_FATAL, 1},
	};
	char text[5 * DISPLAY_COLUMNS];

	for (size_t i = 0; i < ARRAY_SIZE(findings); i++) {
		if (!span_equals(kind, findings[i].kind) ||
		    (findings[i].checks_cause_it && planned > 1))
			continue;
		if (findings[i].weight == WEIGHT_DETAIL && details_shown & BIT(i))
			return;
		details_shown |= BIT(i);
		text_format(text, sizeof(text), "%s: %.*s", findings[i].kind, (int)fields.length,
			    fields.start);
		add_finding(findings[i].weight, findings[i].rows, span_of(text));
	}
}

static void take_record(struct span line)
{
	struct span kind = span_split(&line, ':'), fields = after(after(line, " "), " ");

	if (span_equals(kind, "heartbeat") || span_equals(kind, "storm")) {
		set_row(ROW_LATEST, COLOUR_GREY, fields);
	} else if (span_equals(kind, "boot")) {
		fields = quoted_value(fields, "options=");
		PRINT_ROW(ROW_TITLE, COLOUR_WHITE, "pmicheck %s  %.*s", PMICHECK_VERSION,
			  (int)fields.length, fields.start);
	} else if (span_equals(kind, "cpu") && take_prefix(&fields, "cpu=0 ")) {
		set_row(ROW_MACHINE, COLOUR_GREY, quoted_value(fields, "brand="));
	} else {
		take_finding(kind, fields);
	}
}

static void show_progress(void)
{
	uint64_t done = passed + failed + skipped;
	char bar[BAR_WIDTH + 1] = "";

	for (unsigned i = 0; i < BAR_WIDTH; i++)
		bar[i] = i * planned < done * BAR_WIDTH ? DISPLAY_BLOCK : '.';
	PRINT_ROW(ROW_PROGRESS, COLOUR_WHITE, "%s %lu of %lu: %lu passed, %lu failed, %lu skipped",
		  bar, done, planned, passed, failed, skipped);
}

static void take_result(struct span line, uint64_t *count)
{
	static bool has_shown_untested;

	++*count;
	details_shown = 0;
	show_progress();
	if (planned > 1)
		set_row(ROW_LATEST, COLOUR_GREY, line);
	if (count == &failed)
		add_finding(WEIGHT_FAILURE, 1, line);
	/* The others mostly have the same reason. */
	if (!has_shown_untested && after(line, "# SKIP untested").length) {
		has_shown_untested = true;
		add_finding(WEIGHT_DETAIL, 2, line);
	}
}

/* It takes lines before screen_open() too, since the log begins first. */
void screen_take_line(struct span line)
{
	line = span_split(&line, '\r');

	struct span rest = line;

	if (take_prefix(&rest, "# ")) {
		take_record(rest);
	} else if (take_prefix(&rest, "1..")) {
		span_to_number(rest, &planned);
		if (planned)
			show_progress();
	} else if (take_prefix(&rest, "ok ")) {
		take_result(line, after(rest, "# ").length ? &skipped : &passed);
	} else if (take_prefix(&rest, "not ok ")) {
		take_result(line, &failed);
	}
}

void screen_set_notice(const char *text)
{
	notice = text;
	show_notice();
}

void screen_set_banner(const char *word, enum colour colour)
{
	banner = word;
	banner_colour = colour;
}

/* Each pixel of a small font becomes a cell. */
static void draw_banner(void)
{
	unsigned width = strlen(banner) * BANNER_GLYPH_SIZE;

	for (unsigned row = ROW_BANNER; row < DISPLAY_ROWS; row++) {
		for (unsigned column = 0; column < DISPLAY_COLUMNS; column++) {
			unsigned x = column - (DISPLAY_COLUMNS - width) / 2,
				 y = row - ROW_BANNER - 1;
			bool is_set = x < width && y < BANNER_GLYPH_SIZE &&
				      font_8_rows[(uint8_t)banner[x / BANNER_GLYPH_SIZE]][y] &
					      0x80 >> x % BANNER_GLYPH_SIZE;

			display_put(row, column, is_set ? DISPLAY_BLOCK : ' ', COLOUR_WHITE,
				    banner_colour);
		}
	}
}

void screen_draw(void)
{
	if (!is_present)
		return;
	for (unsigned index = 0; index < ARRAY_SIZE(rows); index++) {
		struct row *row = &rows[index];

		for (unsigned column = 0; row->changed && column < DISPLAY_COLUMNS; column++)
			display_put(index, column, row->text[column], row->colour,
				    index == ROW_TITLE ? COLOUR_BLUE : COLOUR_BLACK);
		row->changed = false;
	}
	if (banner)
		draw_banner();
}
