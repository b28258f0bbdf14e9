# Turns `nm -nS` into assembly for the table that kernel/symbols.c reads, padded to `size`.
# Parts and clones of a function, such as name.cold, share its name.
BEGIN { print ".data\ntable: .long (names - table) / 12" }
NF == 4 && $3 ~ /^[Tt]$/ && $1 ~ /^ffffffff/ {
	sub(/\..*/, "", $4)
	printf ".long 0x%s, 0x%s, name_%s - table\n", substr($1, 9), $2, $4
	if (!seen[$4]++)
		names = names sprintf("name_%s: .asciz \"%s\"\n", $4, $4)
}
END { printf "names:\n%s.org %s\n", names, size }
