/* Two names are similar if they differ only in case, or in the slashes and dots at their ends. */
#include "tools/plan/similar_names.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

#include "tools/util/report.h"

static bool is_only_slashes_and_dots(const char *text)
{
	return strspn(text, "/.") == strlen(text);
}

static bool are_similar(const char *a, const char *b)
{
	while (*a && tolower((unsigned char)*a) == tolower((unsigned char)*b)) {
		a++;
		b++;
	}
	return is_only_slashes_and_dots(a) && is_only_slashes_and_dots(b);
}

void similar_names_warn(const struct workload *workload)
{
	for (size_t i = 0; i < workload->dataset_count; i++) {
		const struct workload_dataset *dataset = &workload->datasets[i];

		for (size_t j = 0; j < i; j++) {
			const struct workload_dataset *earlier = &workload->datasets[j];

			if (earlier->size != dataset->size ||
			    !are_similar(earlier->name, dataset->name))
				continue;
			report("'%s' and '%s' count as two datasets (spell them alike if they are one)",
			       earlier->name, dataset->name);
			break;
		}
	}
}
