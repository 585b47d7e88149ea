// The digest of csrc/ at build time. In a file of its own, as it changes with every edit.
namespace fastpalm {
const char* source_digest() { return FASTPALM_DIGEST; }
}  // namespace fastpalm
