/*
 * The on-disk format, described in docs/format.md. Private to cachestore/ and its tests.
 *
 * Every integer is little-endian, and every structure is free of padding. Some names on the disk
 * differ from the terms in the code, because a stored name can never change.
 */
#ifndef CACHESTORE_HOST_BASE_FORMAT_H
#define CACHESTORE_HOST_BASE_FORMAT_H

#include <assert.h>
#include <stdint.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
	      "structures are mapped as they are stored");
static_assert(sizeof(void *) == 8, "LMDB's pages depend on the word size");

#define CS_VERSION 1
#define CS_INCOMPAT_KNOWN 0U

#define CS_MAGIC_CACHE "LRDRcach"
#define CS_MAGIC_DRIVE_LIST "LRDRdrvs"
#define CS_MAGIC_DATASET "LRDRdset"
#define CS_MAGIC_INDEX "LRDRindx"
#define CS_MAGIC_SLOTS "LRDRslot"
#define CS_MAGIC_PACK "LRDRpack"
#define CS_MAGIC_COUNTER "LRDRnext"
#define CS_MAGIC_FILL_STATS "LRDRtaly"

/* Names in the cache's directory. */
#define CS_FILE_CACHE "cache"
#define CS_FILE_DRIVE_LIST "cache-drives"
#define CS_DIR_DATASETS "datasets"
#define CS_DIR_STAGING "staging"
#define CS_DIR_WRITE_LOCKS "leases"
#define CS_DIR_SPOOL "spool"
#define CS_DIR_RUN "run"

/* A run-time file is in CS_DIR_RUN/UID/, and is named after its dataset, with one of these. */
#define CS_SUFFIX_DIRTY_SET ".written"
#define CS_SUFFIX_ACCESS_STATS ".usage"

/* Names in a dataset's directory. */
#define CS_FILE_DATASET "dataset"
#define CS_FILE_DATASET_COPY "dataset-copy"
#define CS_FILE_INDEX "index"
#define CS_FILE_COUNTER "next-pack"
#define CS_FILE_FILL_STATS "tally"
#define CS_FILE_USERS "users"
#define CS_DIR_RETIRED "retired"
#define CS_DIR_SLOTS "slots"
#define CS_DIR_PACKS "packs"
#define CS_DIR_LARGE "large"
#define CS_DIR_SCRATCH "scratch"

struct cs_disk_header {
	char magic[8];
	uint32_t version;
	uint32_t compat;   /* features that a reader may ignore */
	uint32_t incompat; /* features that it must know */
	uint32_t reserved;
	/* The dataset's UUID. A drive list has the cache's, and the cache's own file has zeros. */
	uint8_t uuid[16];
};
static_assert(sizeof(struct cs_disk_header) == 40, "header");

struct cs_disk_cache {
	struct cs_disk_header header;
	/* Raised after each change to a dataset, so that readers know to look again. */
	_Atomic uint64_t changes;
	/* The limit in bytes plus one, or 0 for no limit. The top bit makes the parity even. */
	_Atomic uint64_t size_limit;
};
static_assert(sizeof(struct cs_disk_cache) == 56, "cache file");

#define CS_DRIVE_LIST_DRIVES 16
#define CS_DRIVE_LIST_PATH 1024

struct cs_disk_drive {
	uint64_t id;
	char path[CS_DRIVE_LIST_PATH]; /* padded with NULs */
};

/* The file ends after `count` drives. The first of them is the cache's home. */
struct cs_disk_drive_list {
	struct cs_disk_header header;
	uint64_t checksum; /* of all that follows, seeded with the hash of the header */
	uint32_t self;	   /* the number of the drive that this copy is on */
	uint32_t count;
	struct cs_disk_drive drives[CS_DRIVE_LIST_DRIVES];
};
static_assert(sizeof(struct cs_disk_drive_list) == 56 + 1032 * CS_DRIVE_LIST_DRIVES, "drive list");

/* Followed by the definition: "key=value" strings, each ended by a NUL. */
struct cs_disk_dataset {
	struct cs_disk_header header;
	uint64_t length;
	uint64_t checksum; /* of the definition, seeded with the UUID */
};
static_assert(sizeof(struct cs_disk_dataset) == 56, "dataset file");

/*
 * The hash index follows the pages of an index's tree; see read/hash_index.h. Each cell is a u64.
 * Its low OFFSET_BITS hold half the offset of a name's item in the tree, and its other bits hold
 * the low bits of the name's hash. A name's cell is among the REACH cells that start at its bucket,
 * with no empty cell in between.
 */
#define CS_HASH_INDEX_OFFSET_BITS 40
#define CS_HASH_INDEX_REACH 32

/* The last bytes of an index. */
struct cs_disk_trailer {
	struct cs_disk_header header;
	uint64_t tree_length; /* bytes before the hash index */
	uint64_t generation;  /* this and the next five are explained in read/index.h */
	uint64_t next_id;
	uint64_t files;
	uint64_t directories;
	uint64_t bytes;
	uint8_t digest[16];
	uint64_t meta_checksum; /* of LMDB's two meta pages */
	uint64_t body_checksum; /* of all that comes before the trailer */
	uint64_t checksum;	/* of the fields above */
};
static_assert(sizeof(struct cs_disk_trailer) == 128, "index trailer");

/* The value of a name in the index. Tagged fields follow it. */
struct cs_disk_record {
	uint64_t id;
	uint64_t size;
	int64_t mtime_sec;
	uint32_t mtime_nsec;
	uint32_t uid;
	uint32_t gid;
	uint16_t mode;
	uint16_t flags;
};
static_assert(sizeof(struct cs_disk_record) == 40, "record");

/* The head of a tagged field. `length` bytes of data follow it. */
struct cs_disk_field {
	uint16_t tag; /* a reader skips the tags that it does not know */
	uint16_t length;
};
static_assert(sizeof(struct cs_disk_field) == 4, "field");

enum cs_disk_field_type {
	CS_FIELD_SOURCE_STAT = 1, /* struct cs_disk_source_stat */
	CS_FIELD_TARGET = 2,	  /* the text of a symbolic link, or a shard's path */
	CS_FIELD_VERSION = 3,	  /* the file's version at the source, such as an ETag */
	CS_FIELD_MEMBER = 4,	  /* struct cs_disk_member */
};

struct cs_disk_member {
	uint64_t shard;
	uint64_t locator;
};
static_assert(sizeof(struct cs_disk_member) == 16, "member field");

struct cs_disk_source_stat {
	uint64_t dev;
	uint64_t ino;
	uint64_t blocks;
	int64_t ctime_sec;
	uint32_t ctime_nsec;
	uint32_t nlink;
};
static_assert(sizeof(struct cs_disk_source_stat) == 40, "source stat field");

#define CS_SEGMENT_SLOTS 65536

struct cs_disk_slot {
	_Atomic uint64_t checksum;
	_Atomic uint64_t location; /* pack number << 32 | offset / CS_OFFSET_UNIT; 0: not cached */
};

struct cs_disk_segment {
	struct cs_disk_header header;
	uint64_t number;
	struct cs_disk_slot slots[CS_SEGMENT_SLOTS];
};
static_assert(sizeof(struct cs_disk_segment) == 48 + 16 * CS_SEGMENT_SLOTS, "slot segment");

/* A slot gives a file's offset in its pack in units of this many bytes. */
#define CS_OFFSET_UNIT 16
/* With pages of 4 KiB, a file of at least this size starts on a page boundary in its pack. */
#define CS_ALIGNED_MIN (16 << 10)

/* A pack's header. It is padded with zeros to the alignment, as is each file that follows it. */
struct cs_disk_pack {
	struct cs_disk_header header;
	uint32_t number;
	uint32_t alignment;
};
static_assert(sizeof(struct cs_disk_pack) == 48, "pack header");

struct cs_disk_counter {
	struct cs_disk_header header;
	uint32_t next_pack;
	uint32_t complement; /* ~next_pack */
};
static_assert(sizeof(struct cs_disk_counter) == 48, "pack counter");

struct cs_disk_fill_stats {
	struct cs_disk_header header;
	uint64_t fingerprint; /* of the index, slots, packs and large files that were counted */
	uint64_t missing_files, missing_bytes;
	uint64_t filled_at; /* nanoseconds since 1970 */
	uint64_t checksum;  /* of the fields above */
};
static_assert(sizeof(struct cs_disk_fill_stats) == 80, "fill stats");

/* Returns a header of the current version. If `uuid` is NULL, the header's UUID is all zeros. */
struct cs_disk_header cs_header_make(const char *magic, const uint8_t *uuid);
/*
 * Checks a header that was read from a file. If `uuid` is NULL, any UUID is accepted.
 * -EBADMSG: the magic or the UUID is wrong. -EPROTO: the version or a required feature is unknown.
 */
int cs_header_check(const struct cs_disk_header *header, const char *magic, const uint8_t *uuid);

#endif
