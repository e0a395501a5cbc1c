#include "tests/differential/steps.h"

void step_take(const struct step *steps)
{
	int total = 0;

	for (const struct step *step = steps; step->weight; step++)
		total += step->weight;
	for (int turn = random_below(total); turn >= steps->weight; steps++)
		turn -= steps->weight;
	if (!steps->parent_only || !setup.in_child)
		steps->take();
}

void step_keep(int fd)
{
	if (fd >= FD_LIMIT)
		CALL(close(fd));
}

bool step_is_directory(int fd)
{
	struct stat st;

	return fstat(fd, &st) == 0 && S_ISDIR(st.st_mode);
}

const char *step_payload(void)
{
	static char bytes[LENGTH_MAX + 256];

	if (!bytes[0])
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = 1 + i % 251;
	return bytes + random_below(256);
}
