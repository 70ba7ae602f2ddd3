# The emulator's three builds, in build/emulator/{plain,sanitize,trace}. See docs/testing.md.
EMULATOR_FLAGS := -std=c++20 -fPIC -fvisibility=hidden -ffp-contract=off -Wall -Wextra -Werror \
  -Wno-maybe-uninitialized -Wno-psabi -Itests/emulator/include -Itests/emulator -Icsrc -MMD -MP
KERNEL_SOURCES := $(sort $(shell find csrc -name '*.cu'))
EMULATOR_SOURCES := $(addprefix tests/emulator/,fiber.cpp grid.cpp trace.cpp)

SANITIZERS := -fsanitize=address,undefined -fno-sanitize=object-size -fno-sanitize-recover=all

# -Og keeps each access as the source has it, where -O1 would split a 16-byte one.
KERNEL_FLAGS_plain := -O1
KERNEL_FLAGS_sanitize := -Og -g1 $(SANITIZERS) --coverage
KERNEL_FLAGS_trace := -Og -fsanitize=thread --param=tsan-instrument-func-entry-exit=0
RUNTIME_FLAGS_sanitize := -DEMULATOR_SANITIZE
RUNTIME_FLAGS_trace := -DEMULATOR_TRACE
LINK_FLAGS_sanitize := -fsanitize=address,undefined --coverage

define emulator_build
.PHONY: emulator-$1
emulator-$1:
	@$$(MAKE) -s -j$(JOBS) build/emulator/$1/libemulator.so build/emulator/$1/planted

build/emulator/$1/%.cu.o: %.cu tests/emulator/rules.mk
	@mkdir -p $$(@D) && echo "Compiling $$< for the emulator ($1)"
	@$$(CXX) $(EMULATOR_FLAGS) $(KERNEL_FLAGS_$1) -x c++ -c $$< -o $$@

build/emulator/$1/%.cpp.o: %.cpp tests/emulator/rules.mk
	@mkdir -p $$(@D)
	@$$(CXX) $(EMULATOR_FLAGS) -O2 $(RUNTIME_FLAGS_$1) -c $$< -o $$@

build/emulator/$1/libemulator.so: \
    $(patsubst %,build/emulator/$1/%.o,$(KERNEL_SOURCES) $(EMULATOR_SOURCES) tests/emulator/library.cpp)
	@$$(CXX) -shared $(LINK_FLAGS_$1) $$^ -o $$@

build/emulator/$1/planted: \
    $(patsubst %,build/emulator/$1/%.o,$(EMULATOR_SOURCES) tests/emulator/planted.cu)
	@$$(CXX) $(LINK_FLAGS_$1) $$^ -o $$@
endef

# The sanitizers check the CPU's kernels too, at the one width that has no masked accesses.
CPU_KERNEL_OBJECTS := $(patsubst %,build/emulator/sanitize/%.o,$(sort $(shell find csrc -name '*_cpu.cpp')))
build/emulator/sanitize/libemulator.so: \
  $(CPU_KERNEL_OBJECTS) build/emulator/sanitize/tests/emulator/serial_threads.cpp.o
$(CPU_KERNEL_OBJECTS): build/emulator/sanitize/%.o: % tests/emulator/rules.mk
	@mkdir -p $(@D) && echo "Compiling $< with the sanitizers"
	@$(CXX) $(EMULATOR_FLAGS) -Og -g1 $(SANITIZERS) -w -DWARPBOX_ISA=128 -c $< -o $@

$(foreach build,plain sanitize trace,$(eval $(call emulator_build,$(build))))
-include $(shell find build/emulator -name '*.d' 2>/dev/null)
