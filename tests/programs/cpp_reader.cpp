// cpp_reader DIRECTORY: describes a tree as <filesystem> and <fstream> see it, and copies it here.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

namespace fs = std::filesystem;

static size_t digest(const fs::path &path)
{
	std::ostringstream bytes;

	bytes << std::ifstream(path, std::ios::binary).rdbuf();
	return std::hash<std::string>{}(bytes.str());
}

static void describe_file(const fs::path &path)
{
	std::ifstream file(path, std::ios::binary);
	std::string line;

	std::cout << " size " << fs::file_size(path) << " links " << fs::hard_link_count(path)
		  << " time " << fs::last_write_time(path).time_since_epoch().count() << " digest "
		  << digest(path) << " available " << file.rdbuf()->in_avail();
	std::getline(file, line);
	std::cout << " line " << line.size() << " at " << file.tellg();
	file.clear();
	std::cout << " last " << file.seekg(-1, std::ios::end).get() << " at " << file.tellg();
}

static void describe_tree(const fs::path &root)
{
	std::vector<fs::directory_entry> entries(fs::recursive_directory_iterator(root), {});

	std::sort(entries.begin(), entries.end());
	for (const auto &entry : entries) {
		std::error_code error;
		fs::file_status status = entry.status(error);

		std::cout << entry.path() << " mode " << int(entry.symlink_status().permissions());
		if (entry.is_symlink())
			std::cout << " link " << fs::read_symlink(entry) << ' ' << error.message();
		if (fs::exists(status))
			std::cout << " is " << fs::canonical(entry);
		if (fs::is_directory(status))
			std::cout << " empty " << fs::is_empty(entry);
		if (fs::is_regular_file(status))
			describe_file(entry);
		std::cout << '\n';
	}
}

static void copy_tree(const fs::path &root)
{
	fs::copy(root, "copy", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
	for (const auto &entry : fs::recursive_directory_iterator("copy")) {
		fs::path original = root / entry.path().lexically_relative("copy");

		if (fs::is_regular_file(entry.symlink_status()) &&
		    digest(entry) != digest(original))
			std::cout << "the copy of " << original << " differs\n";
	}
}

int main(int argc, char **argv)
{
	if (argc != 2) {
		std::cerr << "usage: cpp_reader DIRECTORY\n";
		return 2;
	}
	try {
		describe_tree(argv[1]);
		copy_tree(argv[1]);
	} catch (const std::exception &error) {
		std::cerr << error.what() << '\n';
		return 1;
	}
	return 0;
}
