/* Where a path has led so far, and the moves that take it through a dataset. walk.h drives them. */
#ifndef SHIM_PATH_LOOKUP_H
#define SHIM_PATH_LOOKUP_H

#include "shim/base/slab.h"
#include "shim/dataset/content.h"

enum walk_flag {
	WALK_FOLLOW = 1 << 0,	/* follow a link in the last component */
	WALK_EMPTY = 1 << 1,	/* an empty path means the descriptor itself */
	WALK_THOROUGH = 1 << 2, /* in place, go on past names that the index lacks */
	WALK_OPEN = 1 << 3,	/* the file will be opened */
	WALK_READLINK = 1 << 4, /* the text of a link is wanted */
	WALK_WRITE = 1 << 5,	/* something will be written; implies WALK_THOROUGH */
	WALK_NAME = 1 << 6,	/* it is the name that will be made or removed: never follow it */
	WALK_LONG = 1 << 7,	/* the path is not for the kernel, so may be longer than PATH_MAX */
	WALK_CREATE = 1 << 8,	/* the file will be made if it does not exist */
	WALK_REMOVE = 1 << 9,	/* the name will be taken from its file */

	WALK_CHANGE = 1 << 12,	    /* the file or its attributes will be written, if it exists */
	WALK_UNCHECKED = 1 << 17,   /* it names an open file, so nothing is checked at the source */
	WALK_CHECK_LINKS = 1 << 18, /* check the live links on the way, and not just a last one */
	WALK_DESCRIBE = 1 << 19,    /* only the name's attributes are wanted */

	/* openat2's rules, in the order of its RESOLVE_ flags; see resolve_rules.h. */
	WALK_NO_XDEV = 1 << 20,
	WALK_NO_MAGICLINKS = 1 << 21,
	WALK_NO_SYMLINKS = 1 << 22,
	WALK_BENEATH = 1 << 23,
	WALK_IN_ROOT = 1 << 24,
};

#define WALK_RULES                                                                                 \
	(WALK_NO_XDEV | WALK_NO_MAGICLINKS | WALK_NO_SYMLINKS | WALK_BENEATH | WALK_IN_ROOT)

enum lookup_kind {
	LOOKUP_REAL,	   /* the kernel's business */
	LOOKUP_ENTRY,	   /* `entry` describes it */
	LOOKUP_ABSENT,	   /* its directory is in a dataset, which has no such name */
	LOOKUP_ANCESTOR,   /* a directory above a mapped prefix, which may or may not exist */
	LOOKUP_MAGIC_LINK, /* a link in /proc to something of ours; `path` is its text */
};

/* In place, the first component of a path for which the index does not speak, or else the last. */
struct index_probe {
	uint64_t name_key;
	uint64_t parent_key, parent_ino;
	size_t length;	/* of the path up to and including it */
	bool is_hidden; /* its directory is listed from the index, which lacks it, and it has no
			   mark */
};

struct lookup {
	enum lookup_kind kind;
	struct catalog_ref *catalog_ref;
	struct catalog *catalog;
	struct dataset *dataset; /* the dataset that it lies in, or NULL */
	struct cs_entry entry;
	struct index_probe last_probe;

	unsigned flags;
	unsigned links;	  /* how many have been followed */
	const char *rest; /* what is left to look at */
	size_t anchor;	  /* the length of the highest directory that the way has led through */

	bool indexed;		/* `entry` describes `path` */
	bool path_is_rewritten; /* the kernel could not get here by the caller's path, only by
				   `path` */
	bool in_mapped_source;	/* `path` is in the source of a mapped dataset, whose index is
				   damaged */
	bool via_link;		/* in place, the way led through a link that the fill followed */
	bool via_live_link;	/* it led through a live link, which was not checked */
	bool complete;		/* every component was looked at */
	bool touched;		/* the way led through a dataset, or through /proc */
	bool from_root;		/* it started at the root directory */
	bool took_dot_dot;	/* it has taken a ".." */
	bool wants_dir;		/* the path's ending says that it must be a directory */
	bool ends_in_dots;	/* its last component is "." or ".." */

	/* Canonical up to `length`, which is 0 for the root. For the kernel, the rest follows. */
	size_t length;
	char path[SLAB_TEXT_SIZE];
	char spliced[SLAB_TEXT_SIZE]; /* holds `rest` once a link has been followed */
};

/* Each move returns one of these, or an error. */
enum lookup_step {
	LOOKUP_CONTINUE,
	LOOKUP_STOP, /* the kernel takes the rest */
	LOOKUP_DONE,
};

/* A place at the root, in the current catalog. NULL if there is no memory. */
struct lookup *lookup_create(const char *path, unsigned flags);
/* Accepts NULL. */
void lookup_release(struct lookup *lookup);

static inline void lookup_truncate(struct lookup *lookup, size_t length)
{
	lookup->length = length;
	lookup->path[length] = '\0';
}

static inline bool path_is_all_slashes(const char *text)
{
	while (*text == '/')
		text++;
	return *text == '\0';
}

size_t lookup_parent_length(const struct lookup *lookup);

/* `path` is the dataset's prefix. */
int lookup_enter(struct lookup *lookup, struct dataset *dataset);
/*
 * Moves `entry` to its child, the name of `length` bytes that ends at `end` in the path. In place,
 * `indexed` goes off wherever only the source can tell.
 */
int lookup_child(struct lookup *lookup, size_t length, size_t end);
/* Finds the dataset and the entry for `path`, which has no link to follow. */
int lookup_jump(struct lookup *lookup, const char *canonical);
int lookup_locate(struct lookup *lookup);

/* Whether `entry` is one that a call with the place's flags checks at the source. */
bool lookup_needs_check(const struct lookup *lookup);
/* Checks it. If it has changed, the index no longer speaks for it. */
bool lookup_check(struct lookup *lookup);
/* Describes a directory above an immutable dataset from the cache, if that can be done. */
bool lookup_find_ancestor(struct lookup *lookup);
/* Whether names may be looked up in `entry`. */
bool lookup_may_search(const struct lookup *lookup);

/*
 * The short way to a name in an open directory, as a walk of a tree takes it. False if it is not
 * there, or anything is unusual: a link, a live name, a write, a newer fill.
 */
bool lookup_find_plain(const struct version *dir, const char *name, struct cs_entry *out);

#endif
