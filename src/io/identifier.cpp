#include "identifier.hpp"

#include <regex.h>

#include <algorithm>
#include <list>
#include <new>

#include <nnlayers/core/error.hpp>

#include "text.hpp"

namespace nnlayers::detail {
namespace {

constexpr std::string_view reserved_words =
    " alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t"
    " class compl concept const consteval constexpr constinit const_cast continue co_await co_return co_yield"
    " decltype default delete do double dynamic_cast else enum explicit export extern false float for friend"
    " goto if inline int long main mutable namespace new noexcept not not_eq nullptr operator or or_eq"
    " private protected public register reinterpret_cast requires return short signed sizeof static"
    " static_assert static_cast std struct switch template this thread_local throw true try typedef typeid"
    " typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq ";

// What <cmath> puts in the global namespace with glibc, where it brings <stdlib.h> and <sys/types.h> along.
// tests/io/exported-names compares these with the compiler's own.
constexpr const char* library_names[] = {
    // Functions of numbers, with a suffix for each type.
    "(a?(sin|cos|tan)h?(pi)?|atan2(pi)?|sincos|exp(2|10)?(m1)?|log(2|10)?(p1)?|log1p|[il]?logb|pow[nr]?"
    "|r?sqrt|cbrt|hypot|erfc?|[lt]?gamma|[jy][01n]|ceil|floor|trunc|l{0,2}(rint|round)|roundeven|nearbyint"
    "|u?fromfpx?|fabs|fdim|fma|fmod|modf|drem|remainder|remquo|frexp|ldexp|scalb(l?n)?|significand|copysign"
    "|f(max|min)(mag|imum(_mag)?(_num)?)?|next(after|toward|up|down)|nan|finite|[gs]etpayload(sig)?"
    "|canonicalize|totalorder(mag)?|is(inf|nan|zero|canonical|eqsig|signaling)"
    "|(f|d|f32x?|f64x?)(add|sub|mul|div|fma|sqrt))(f|l|f32x?|f64x?|f128)?(_r)?|signgam",
    // The functions of <stdlib.h>.
    "l{0,2}(abs|div)|abort|(on_|quick_|at_quick_|at)?exit|system|free|([mcv]|re|aligned_)alloc|alloca"
    "|reallocarray|posix_(memalign|openpt)|ato([fi]|ll?)|a64l|l64a|bsearch|p?select|rpmatch|realpath"
    "|str(to|from)(d|f|l|ld|u?q|u?ll?|f32x?|f64x?|f128)(_l)?|(get|secure_get|set|unset|put|clear)env"
    "|(s?rand(om|48)?|[dejlmn]rand48|seed48|lcong48|(init|set)state|q?[efg]cvt|qsort|ptsname)(_r)?"
    "|arc4random(_buf|_uniform)?|mk(d|o?s)?temps?(64)?|(get|grant|unlock)pt|get(loadavg|subopt)"
    "|mb(len|towc|stowcs)|wc(tomb|stombs)|canonicalize_file_name",
    // Types.
    "(float|double|s?size|ptrdiff|nullptr|max_align|l{0,2}div|(u_)?(int(8|16|32|64)|quad)|[cd]addr|[gpu]?id"
    "|(blkcnt|fsblkcnt|fsfilcnt|ino|off)(64)?|blksize|clock(id)?|comparison_fn|dev|fsid|key|locale|loff|mode"
    "|nlink|register|sigset|s?useconds|timer?|pthread(_[[:lower:]]+)?)_t"
    "|u_?(int|long|short)|u_char|fd_(mask|set)|time(spec|val)|(drand48|random)_data",
    // Macros.
    "M_(E|PI(_[24])?|LN(2|10)|LOG(2|10)E|SQRT(2|1_2)|[12]_(SQRT)?PI)(f|l|f32x?|f64x?|f128)?|MATH_ERR(NO|"
    "EXCEPT)"
    "|FP_([IL]LOGB(0|NAN)|INT_[[:upper:]]+|INFINITE|NAN|(SUB)?NORMAL|ZERO)"
    "|(HUGE_VAL_?|SNAN)(F|L|F32X?|F64X?|F128)?"
    "|NAN|INFINITY|MAXFLOAT|NULL|EXIT_(FAILURE|SUCCESS)|(RAND|MB_CUR)_MAX|(BIG|LITTLE|PDP)_ENDIAN"
    "|BYTE_ORDER|FD_SETSIZE|NFDBITS|W(CONTINUED|EXITED|NOHANG|NOWAIT|STOPPED|UNTRACED)|math_errhandling"
    "|linux|unix"};

// POSIX's matcher, since std::regex takes many seconds to compile. A valid pattern fails only for memory.
class Pattern {
 public:
  explicit Pattern(const std::string& text) {
    if (regcomp(&compiled_, ("^(" + text + ")$").c_str(), REG_EXTENDED | REG_NOSUB) != 0)
      throw std::bad_alloc();
  }
  Pattern(const Pattern&) = delete;
  Pattern& operator=(const Pattern&) = delete;
  ~Pattern() { regfree(&compiled_); }

  bool matches(const std::string& name) const {
    return regexec(&compiled_, name.c_str(), 0, nullptr, 0) == 0;
  }

 private:
  regex_t compiled_;
};

bool is_library_name(const std::string& name) {
  constexpr std::size_t longest = 32;  // of the library's names
  static const std::list<Pattern> patterns(std::begin(library_names), std::end(library_names));
  return name.size() <= longest &&
         std::ranges::any_of(patterns, [&](const Pattern& each) { return each.matches(name); });
}

}  // namespace

void require_namespace_name(const char* operation, const std::string& name) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto may_follow = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; };
  require(!name.empty() && is_letter(name.front()) && std::ranges::all_of(name, may_follow) &&
              !reserved_words.contains(" " + name + " "),
          operation, in_quotes(name), " cannot name a C++ namespace");
  require(!is_library_name(name), operation, in_quotes(name),
          " cannot name the header's namespace, since <cmath> has that name; try ", in_quotes(name + "_net"));
}

}  // namespace nnlayers::detail
