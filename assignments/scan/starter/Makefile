NVCC ?= nvcc

scan: build/main.o build/scan.o
	$(NVCC) $^ -o $@

build/main.o: src/main.cpp src/scan.h
	mkdir -p build
	$(CXX) -O2 -c $< -o $@

build/scan.o: src/scan.cu src/scan.h
	mkdir -p build
	$(NVCC) -O2 -c $< -o $@
