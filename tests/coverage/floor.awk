# Reads an lcov file. Prints the files with gaps and the totals, and fails below the given shares.

function share(what, hit, all, least)
{
	printf "%s: %d of %d, %.1f%% (at least %d%% wanted)\n", what, hit, all, 100 * hit / all, least
	if (100 * hit < least * all)
		status = 1
}

BEGIN { FS = "[:,]" }
$1 == "SF" { file = substr($0, 5 + length(root)); missed = "" }
$1 == "DA" { all_lines++; if ($3 > 0) hit_lines++; else missed = missed " " $2 }
$1 == "BRDA" { all_branches++; if ($5 + 0 > 0) hit_branches++ }
$1 == "end_of_record" && missed { print file ": never ran:" missed }

END {
	share("lines", hit_lines, all_lines, lines)
	share("branches", hit_branches, all_branches, branches)
	exit status
}
