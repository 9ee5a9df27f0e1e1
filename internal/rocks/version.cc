#include <string>

// As in rocksdb/version.h, which flags given for C alone would not find.
namespace rocksdb {
std::string GetRocksVersionAsString(bool with_patch);
}

extern "C" const char *linked_version() {
	static const std::string version = rocksdb::GetRocksVersionAsString(true);
	return version.c_str();
}
