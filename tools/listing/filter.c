#include "tools/listing/filter.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/param.h>

struct pattern {
	char glob[PATH_MAX];
	bool anchored, dirs_only;
};

static void parse(struct pattern *out, const char *text)
{
	size_t length = strnlen(text, sizeof(out->glob) - 1);

	out->dirs_only = length > 0 && text[length - 1] == '/';
	length -= out->dirs_only;
	out->anchored = memchr(text, '/', length);
	if (out->anchored) {
		size_t root = text[0] == '/' ? 1 : strncmp(text, "./", 2) == 0 ? 2 : 0;

		text += root;
		length -= root;
	}
	*(char *)mempcpy(out->glob, text, length) = '\0';
}

/* As fnmatch, except that two stars and a slash may also stand for no directory at all. */
static bool match_path(const char *glob, size_t from, const char *path)
{
	const char *stars = strstr(glob + from, "**/");
	char shorter[PATH_MAX];

	if (!stars)
		return fnmatch(glob, path, 0) == 0;
	if (match_path(glob, stars - glob + strlen("**/"), path))
		return true;
	stpcpy(mempcpy(shorter, glob, stars - glob), stars + strlen("**/"));
	return match_path(shorter, stars - glob, path);
}

static bool matches(const struct pattern *pattern, const char *path, bool is_dir)
{
	if (pattern->dirs_only && !is_dir)
		return false;
	if (pattern->anchored)
		return match_path(pattern->glob, 0, path);
	return fnmatch(pattern->glob, basename(path), 0) == 0;
}

static bool may_match_below(const struct pattern *pattern, const char *dir)
{
	size_t literal = strcspn(pattern->glob, "*?[\\"), length = strlen(dir);

	if (!pattern->anchored)
		return true;
	if (strncmp(pattern->glob, dir, MIN(literal, length)) != 0)
		return false;
	return literal > length ? pattern->glob[length] == '/' : pattern->glob[literal] != '\0';
}

enum filter_verdict filter_root(const struct cs_definition *patterns)
{
	return cs_definition_get(patterns, FILTER_KEY_INCLUDE, NULL) ? FILTER_SEARCH : FILTER_KEEP;
}

enum filter_verdict filter_judge(const struct cs_definition *patterns, enum filter_verdict parent,
				 const char *path, bool is_dir)
{
	enum filter_verdict verdict = FILTER_DROP;
	struct pattern pattern;
	const char *text = NULL;

	if (filter_matches(patterns, FILTER_KEY_EXCLUDE, path, is_dir))
		return FILTER_DROP;
	if (parent == FILTER_KEEP)
		return FILTER_KEEP;
	while ((text = cs_definition_get(patterns, FILTER_KEY_INCLUDE, text))) {
		parse(&pattern, text);
		if (matches(&pattern, path, is_dir))
			return FILTER_KEEP;
		if (is_dir && may_match_below(&pattern, path))
			verdict = FILTER_SEARCH;
	}
	return verdict;
}

enum filter_verdict filter_judge_whole(const struct cs_definition *patterns, bool includes,
				       const char *path, bool is_dir)
{
	enum filter_verdict verdict = includes ? filter_root(patterns) : FILTER_KEEP;
	char dir[PATH_MAX];

	if (verdict == FILTER_KEEP && !cs_definition_get(patterns, FILTER_KEY_EXCLUDE, NULL))
		return verdict;
	for (const char *end = path; verdict != FILTER_DROP && (end = strchr(end, '/')); end++) {
		*(char *)mempcpy(dir, path, end - path) = '\0';
		verdict = filter_judge(patterns, verdict, dir, true);
	}
	return verdict == FILTER_DROP ? verdict : filter_judge(patterns, verdict, path, is_dir);
}

bool filter_matches_one(const char *text, const char *path, bool is_dir)
{
	struct pattern pattern;

	parse(&pattern, text);
	return matches(&pattern, path, is_dir);
}

bool filter_matches(const struct cs_definition *patterns, const char *key, const char *path,
		    bool is_dir)
{
	for (const char *text = NULL; (text = cs_definition_get(patterns, key, text));)
		if (filter_matches_one(text, path, is_dir))
			return true;
	return false;
}
