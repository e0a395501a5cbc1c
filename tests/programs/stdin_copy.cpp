// Copies its input to its output, by way of C++'s stream and C's in turn.
#include <cstdio>
#include <iostream>

int main()
{
	char data[1000];

	while (std::cin.read(data, sizeof(data)).gcount() > 0) {
		std::fwrite(data, 1, std::cin.gcount(), stdout);
		std::fwrite(data, 1, std::fread(data, 1, sizeof(data), stdin), stdout);
	}
	return std::ferror(stdin);
}
