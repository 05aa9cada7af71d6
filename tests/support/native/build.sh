#!/bin/sh
# Builds the files in built/ from code.c. They are committed, so the tests need no cross compiler.
# Last run with clang, lld and llvm-lipo 22.1.0.
set -eu
cd "$(dirname "$0")"
rm -rf built && mkdir built && cd built

# The tests overwrite these two with the names that they need.
LIBRARY=LIBRARY-0123456789012345678901234567890123456789012345678901234567890123456789.dll
FOLDER=FOLDER-0123456789012345678901234567890123456789012345678901234567890123456789

compile() { clang --no-default-config -Os -c ../code.c -o code.o -target "$1" "-D$2"; }
apple() { # output, processor, system, version, part of code.c, linker flags
  output=$1 processor=$2 system=$3 version=$4
  compile "$processor-apple-$system$version" "$5"
  shift 5
  ld64.lld -arch "$processor" -platform_version "$system" "$version" "$version" code.o \
    -undefined dynamic_lookup -o "$output" "$@"
}
windows() { # output, processor, part of code.c, linker flags
  output=$1
  compile "$2-pc-windows-msvc" "$3"
  shift 3
  lld-link /nodefaultlib /timestamp:0 code.o "/out:$output" "$@"
}

ID="-dylib -install_name @rpath/libanswer.dylib"
apple answer-arm64.dylib arm64 macos 11.0 ANSWER $ID
apple answer-x86_64.dylib x86_64 macos 10.13 ANSWER $ID
apple answer-macos14.2.dylib arm64 macos 14.2 ANSWER $ID
apple answer-ios.dylib arm64 ios 15.0 ANSWER $ID
llvm-lipo -create answer-arm64.dylib answer-x86_64.dylib -output answer-universal.dylib
apple stub arm64 macos 11.0 ANSWER -dylib -install_name $LIBRARY
apple ask.so arm64 macos 11.0 ASK -bundle stub -rpath $FOLDER
apple ask-weakly.so arm64 macos 11.0 ASK -bundle -weak_library stub -rpath $FOLDER
apple program-macos arm64 macos 11.0 PROGRAM -needed_library stub -rpath $FOLDER
cp code.o object-macos.o

# For the fixes that edit. lld signs only the arm64 code.
for processor in arm64 x86_64; do
  apple stub $processor macos 11.0 ANSWER -dylib -install_name /opt/lib/libanswer.dylib
  apple roomy-$processor.so $processor macos 11.0 ASK -bundle stub -headerpad 200 \
    -rpath /build/one -rpath /build/two
done
llvm-lipo -create roomy-arm64.so roomy-x86_64.so -output roomy-universal.so
apple cramped-x86_64.so x86_64 macos 11.0 ASK -bundle stub -headerpad 0

# An ELF file whose bytes do not depend on the machine's compiler.
clang --no-default-config -Os -fPIC -c ../code.c -o code.o -target x86_64-linux-gnu -DANSWER
ld.lld -shared code.o -soname libanswer.so.1 -o stub
clang --no-default-config -Os -fPIC -c ../code.c -o code.o -target x86_64-linux-gnu -DASK
ld.lld -shared code.o stub -soname libask.so.1 -z execstack -o ask-linux.so

windows answer-amd64.dll x86_64 ANSWER /dll /noentry
windows answer-arm64.dll aarch64 ANSWER /dll /noentry
windows answer-x86.dll i686 ANSWER /dll /noentry
windows data-x86.dll i686 DATA /dll /noentry
windows $LIBRARY x86_64 ANSWER /dll /noentry /implib:stub.lib
windows ask.dll x86_64 ASK /dll /noentry stub.lib
windows ask-later.dll x86_64 ASK /dll /noentry stub.lib /delayload:$LIBRARY
windows program-x86.exe i686 PROGRAM /entry:main /subsystem:console
windows program-arm64.exe aarch64 PROGRAM /entry:main /subsystem:console

rm code.o stub $LIBRARY ./*.lib
chmod 644 ./*
